#!/bin/sh
# Runs one pod of the bundled Redis, in its data folder. See docs/bundled-redis.md.
#
#   redis.sh run       run Redis, and a Sentinel unless the pod is alone
#   redis.sh ready     succeed if the pod is the primary, or could become it
#   redis.sh promote   make this pod the primary of pods that have none
#
#   MEMBERS        every pod's Service address, by ordinal. Empty for a lone pod.
#   POD_NAME       ends with this pod's ordinal
#   PASSWORD_FILE  holds the admin's password
#   MEMORY_LIMIT   the container's, in bytes
#   LISTEN         optional: the only address to listen on
set -u
umask 077

password=$(cat "$PASSWORD_FILE") || exit 1
export REDISCLI_AUTH="$password"
quoted_password=\"$(printf %s "$password" | sed 's/[\\"]/\\&/g')\"
MEMBERS=${MEMBERS:-}
here=${LISTEN:-127.0.0.1}
ordinal=${POD_NAME##*-}
# A replica has the priority 0, which bars its promotion, unless it has caught up since it started and is staying.
fit=100
newline='
'
redis_pid=
sentinel_pid=

say() { echo "redis.sh: $*"; }
redis() { timeout 2 redis-cli -h "$@" 2>/dev/null | tr -d '\r'; }
sentinel() { timeout 2 redis-cli -p 26379 -h "$@" 2>/dev/null; }
digest() { printf %s "$1" | sha256sum | cut -d ' ' -f 1; }
address_of() { echo "$MEMBERS" | cut -d ' ' -f $(($1 + 1)); }
sentinel_id() { printf %040d $(($1 + 1)); }
named_by() { sentinel "$1" sentinel get-master-addr-by-name handover | sed -n '/^[0-9a-f.:]*$/p;q'; }
recorded() { awk -v key="$1" '$1 == "sentinel" && $2 == key { print $NF }' sentinel.conf; }

# has TEXT LINE...
has() {
  text=$newline$1$newline
  shift
  for line; do
    case $text in *"$newline$line$newline"*) ;; *) return 1 ;; esac
  done
}

# Unlike a plain sleep, this lets a signal in.
pause() {
  sleep "$1" &
  wait $!
}

is_primary() { has "$(redis "$1" info replication)" role:master; }
is_fit_replica() { has "$(redis "$1" info replication)" master_link_status:up slave_priority:$fit; }

# The highest ordinal comes first, since a rolling update has already replaced it.
find_peers() {
  me=$(address_of "$ordinal")
  peers=
  for member in $MEMBERS; do [ "$member" = "$me" ] || peers="$member $peers"; done
}

# start_redis [SETTING]
start_redis() {
  # The fleets' users stay on the volume, so that a restart needs no operator. The admin is the Secret's.
  touch users.acl
  sed '/^user default /d' users.acl >users.new
  echo "user default on #$(digest "$password") ~* &* +@all" >>users.new
  mv users.new users.acl
  # Half of the memory is left for the pages that a fork copies, and for buffers.
  cat >redis.conf <<CONF
bind ${LISTEN:-* -::*}
aclfile "$PWD/users.acl"
appendonly yes
save ""
maxmemory $((MEMORY_LIMIT / 2))
maxmemory-policy noeviction
${1:-}
CONF
  [ -z "$MEMBERS" ] || cat >>redis.conf <<CONF
masterauth $quoted_password
replica-announce-ip $me
replica-priority 0
repl-diskless-sync-delay 0
repl-backlog-size $((MEMORY_LIMIT / 64))
client-output-buffer-limit replica $((MEMORY_LIMIT / 8)) 0 0
min-replicas-to-write 1
min-replicas-max-lag 5
CONF
  redis-server "$PWD/redis.conf" &
  redis_pid=$!
}

# Writes the Sentinel's file from $primary, $config_epoch and $epoch. The Sentinel keeps it current from then on.
write_record() {
  {
    cat <<CONF
bind ${LISTEN:-* -::*}
port 26379
user default on #$(digest "$password") ~* &* +@all
user fleet on #$(digest "$(digest "sentinel:$password")") -@all +sentinel|get-master-addr-by-name
sentinel myid $(sentinel_id "$ordinal")
sentinel announce-ip $me
sentinel sentinel-pass $quoted_password
sentinel current-epoch $epoch
sentinel monitor handover $primary 6379 2
sentinel auth-pass handover $quoted_password
sentinel down-after-milliseconds handover 2000
sentinel failover-timeout handover 2500
sentinel config-epoch handover $config_epoch
sentinel leader-epoch handover $epoch
CONF
    for n in 0 1 2; do
      member=$(address_of $n)
      [ "$member" = "$primary" ] || echo "sentinel known-replica handover $member 6379"
      [ "$member" = "$me" ] || echo "sentinel known-sentinel handover $member 26379 $(sentinel_id $n)"
    done
  } >sentinel.new
  mv sentinel.new sentinel.conf
}

# Sets $primary, $config_epoch and $epoch to the latest that this volume or a peer knows.
recall() {
  primary=$(address_of 0) config_epoch=0 epoch=0
  if [ -s sentinel.conf ]; then
    config_epoch=$(recorded config-epoch) epoch=$(recorded current-epoch)
    # A reinstall gives the Services new addresses, so the primary is recognised by its Sentinel's id.
    id=$(awk '$2 == "monitor" { primary = $4 } $2 == "known-sentinel" { ids[$4] = $6 } END { print ids[primary] }' sentinel.conf)
    primary=$me
    for n in 0 1 2; do [ "$id" != "$(sentinel_id $n)" ] || primary=$(address_of $n); done
  elif [ "$ordinal" = 0 ] && [ -d appendonlydir ]; then
    touch has-data # This volume was a lone pod's.
  fi
  # A primary with no Sentinel is a lone pod that is being joined, and its data is newer than any record.
  if is_primary "$(address_of 0)" && [ -z "$(named_by "$(address_of 0)")" ]; then primary=$(address_of 0); fi
  for peer in $peers; do
    # During a failover this reply has the new epoch beside the old address, so the address is asked for afterwards.
    theirs=$(sentinel "$peer" sentinel master handover | awk 'key == "config-epoch" { print } { key = $0 }')
    named=$(named_by "$peer")
    if [ -n "$named" ] && [ "${theirs:--1}" -ge "$config_epoch" ]; then primary=$named config_epoch=$theirs; fi
  done
  [ "$epoch" -ge "$config_epoch" ] || epoch=$config_epoch
}

start_sentinel() {
  write_record
  redis-server "$PWD/sentinel.conf" --sentinel &
  sentinel_pid=$!
  # Replicas are compared by their last INFO, which has to be from after the primary's last write.
  until [ "$(sentinel "$here" sentinel debug info-period 500)" = OK ]; do
    check_children
    pause 0.05
  done
}

# Whether the pod that the Sentinels name, and that has restarted, may be the primary again. A replica that has kept
# running is promoted in its place, since a crash may have cost this volume its last writes.
may_lead() {
  heard=0 empty=0 rivals=0
  for peer in $peers; do
    info=$(redis "$peer" info replication)
    ! has "$info" role:master || return 1
    has "$info" role:slave || continue
    [ "$(named_by "$peer")" = "$me" ] || return 1
    heard=$((heard + 1))
    ! has "$info" slave_priority:$fit || rivals=$((rivals + 1))
    [ "$(redis "$peer" dbsize)" != 0 ] || empty=$((empty + 1))
  done
  [ $heard != 0 ] || heard_since=$(date +%s)
  waited=$(($(date +%s) - heard_since))
  if [ ! -e has-data ]; then
    [ $empty = 2 ]
  elif [ $rivals != 0 ]; then
    [ $waited -ge 30 ] # The Sentinels pass over a replica that was cut off long before the primary failed.
  else
    [ $heard = 2 ] || [ $waited -ge 10 ]
  fi
}

# Redis does not replicate users, and the operator may have made some while this pod was away.
copy_users() {
  for peer in $peers; do
    known=$(redis "$here" acl users)
    redis "$peer" acl list | while read -r word name rules; do
      [ "$word" != user ] || has "$known" "$name" || echo "acl setuser $name $rules"
    done | redis "$here" >/dev/null
  done
  redis "$here" acl save >/dev/null
}

has_caught_up() {
  has "$(redis "$here" info)" master_link_status:up aof_rewrite_in_progress:0 aof_rewrite_scheduled:0 && is_primary "$1"
}

# Sentinels that name different pods in one epoch never agree by themselves. A restart takes the peers' word.
report_wait() {
  say "waiting for a primary. The last one was $1, and this pod is $me"
  for peer in $peers; do
    if [ "$peer" != "$1" ] && is_primary "$peer" && [ "$(named_by "$peer")" = "$peer" ]; then leave 1; fi
  done
}

# Returns once this pod is the primary or has caught up with it. Redis does not start while the Sentinels are replacing
# this pod, since they would take it for recovered.
join() {
  following='' heard_since=$(date +%s) rounds=0
  until is_primary "$here"; do
    check_children
    named=$(named_by "$here")
    if [ "$named" = "$me" ]; then
      if may_lead; then
        if [ -z "$redis_pid" ]; then start_redis; else redis "$here" replicaof no one >/dev/null; fi
      fi
    elif [ "$named" != "$following" ] && [ -n "$named" ]; then
      if [ -z "$redis_pid" ]; then
        start_redis "replicaof $named 6379"
        following=$named
      elif redis "$here" replicaof "$named" 6379 | grep -q ^OK; then
        following=$named
      fi
    elif has_caught_up "$named"; then
      break
    fi
    rounds=$((rounds + 1))
    [ $((rounds % 30)) != 0 ] || report_wait "$named"
    if [ $rounds -lt 30 ]; then pause 0.2; else pause 1; fi
  done
  touch has-data
  copy_users
  until [ "$(redis "$here" config set replica-priority $fit)" = OK ]; do
    check_children
    pause 0.2
  done
  say "joined"
}

# announce PRIMARY EPOCH SENDER_ORDINAL SENTINEL: sends the message with which a Sentinel makes a failover known.
announce() {
  sentinel "$4" publish __sentinel__:hello "$(address_of "$3"),26379,$(sentinel_id "$3"),$2,handover,$1,6379,$2" >/dev/null
}

# SENTINEL FAILOVER promotes a replica while the primary still takes writes, and needs over a second. Redis's own
# FAILOVER holds writes until the successor has them all, so the Sentinels are only told the outcome.
hand_over() {
  epoch=$(($(recorded current-epoch) + 1))
  for successor in $peers; do
    is_fit_replica "$successor" || continue
    [ "$(redis "$here" failover to "$successor" 6379 timeout 1000)" = OK ] || continue
    began=$(date +%s)
    while :; do
      # Redis waits for ever for a successor that has ended. It may also have taken over, so the Sentinels have to decide.
      [ $(($(date +%s) - began)) -lt 4 ] || { say "$successor has not taken over" && return; }
      # A replica reports its progress only once a second unless it is asked. The request has no reply, hence the pipe.
      printf 'REPLCONF GETACK *\r\n' | redis "$successor" --pipe >/dev/null
      info=$(redis "$here" info replication)
      case $info in *failover_state:waiting* | *failover_state:failover*) ;; *) break ;; esac
    done
    case $info in *role:slave*) ;; *) continue ;; esac
    for peer in $peers; do
      announce "$successor" "$epoch" "$ordinal" "$peer" &
      [ "$peer" = "$successor" ] || redis "$peer" replicaof "$successor" 6379 >/dev/null &
    done
    primary=$successor config_epoch=$epoch
    write_record
    redis "$here" client kill type normal >/dev/null
    say "handed over to $primary"
    # This pod acknowledges the new primary's writes until the other replica has turned to it.
    sleep 1
    return
  done
  say "found no replica to hand over to"
}

stop() {
  [ -z "$1" ] || { kill "$1" && wait "$1"; } 2>/dev/null
}

# leave EXIT_CODE
leave() {
  trap '' TERM
  if [ -n "$sentinel_pid" ]; then
    redis "$here" config set replica-priority 0 >/dev/null
    # A pod that has only just been handed the role waits to hear of it, so that its own epoch is the higher one.
    for _ in 1 2 3 4 5; do
      named=$(named_by "$here")
      if [ "$named" = "$me" ] || ! is_primary "$here"; then break; fi
      sleep 0.2
    done
    stop "$sentinel_pid"
    if [ "$named" = "$me" ] && is_primary "$here"; then hand_over; fi
  fi
  stop "$redis_pid"
  exit "$1"
}

# A Sentinel votes for its pod, so neither process outlives the other.
check_children() {
  for pid in $redis_pid $sentinel_pid; do
    kill -0 "$pid" 2>/dev/null && continue
    say "Redis or its Sentinel has ended"
    leave 1
  done
}

# A Sentinel spins on a socket that connected after an ICMP error, as from a Service with no pod yet (redis/redis#9956).
# Setting a password, even the same one, makes it connect again.
stop_spinning() {
  cycles=$(sentinel "$here" info stats | sed -n 's/^instantaneous_eventloop_cycles_per_sec:\([0-9]*\).*/\1/p')
  [ "${cycles:-0}" -gt 5000 ] || return 0
  say "the Sentinel is spinning, so it connects again"
  printf %s "$password" | sentinel "$here" -x sentinel set handover auth-pass >/dev/null
  printf %s "$password" | sentinel "$here" -x sentinel config set sentinel-pass >/dev/null
}

run() {
  trap 'leave 0' TERM
  if [ -z "$MEMBERS" ]; then
    rm -f sentinel.conf
    start_redis
  else
    case $MEMBERS in *'$'*) say "the pods' Services do not exist yet" && exit 1 ;; esac
    find_peers
    recall
    start_sentinel
    join
  fi
  while :; do
    for _ in 1 2 3; do
      pause 1
      check_children
    done
    [ -z "$sentinel_pid" ] || stop_spinning
  done
}

promote() {
  find_peers
  for member in $MEMBERS; do
    if is_primary "$member"; then say "$member is already the primary" && exit 1; fi
  done
  [ -e has-data ] || { say "this pod has never had the data" && exit 1; }
  [ "$(redis "$here" replicaof no one)" = OK ] || { say "this pod's Redis does not answer" && exit 1; }
  # The Sentinels use up an epoch on each failed attempt of their own, so this one leaves a gap.
  announce "$me" $(($(recorded current-epoch) + 10)) $(((ordinal + 1) % 3)) "$here"
  say "this pod is now the primary"
}

case ${1:-} in
  run) run ;;
  ready)
    info=$(redis "$here" info persistence replication)
    has "$info" loading:0 role:master || has "$info" master_link_status:up slave_priority:$fit
    ;;
  promote) promote ;;
  *) say "usage: redis.sh run | ready | promote" && exit 2 ;;
esac
