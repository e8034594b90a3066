#!/usr/bin/env bash
# Builds a Dockerfile with no Docker and no registry, for the cluster of rootless.sh. See docs/kubernetes.md.
#
#   buildah.sh install                   fetch buildah and make the user that runs it
#   buildah.sh build NAME DIR ARCHIVE    build DIR's Dockerfile, and write the image as `docker save` would
#   buildah.sh run ARGUMENT...           run buildah itself, as in `run images`
#
# The caller is root, but only to install, to hand files over and to become that user. buildah never runs as root.
set -euo pipefail
umask 022

cluster=$(realpath -m "${CLUSTER_DIR:-${TMPDIR:-/tmp}/handover-cluster}")
readonly cluster home=$cluster/builder
readonly user=handover-builder ids=300000-365535 # Apart from the cluster's ids.
readonly base_image=docker.io/library/node:24-slim

die() {
  echo "buildah.sh: $*" >&2
  exit 1
}

install_builder() {
  if ! command -v buildah >/dev/null || ! command -v newuidmap >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah uidmap >/dev/null
  fi
  id $user &>/dev/null || useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin $user
  touch /etc/subuid /etc/subgid
  grep -q "^$user:" /etc/subuid || usermod --add-subuids $ids --add-subgids $ids $user
}

# Runs a command as the ordinary user, with none of the caller's environment.
as_builder() {
  setpriv --reuid $user --regid $user --clear-groups \
    env -i -C "$home" PATH=/usr/bin:/bin HOME="$home" XDG_RUNTIME_DIR="$home/run" TMPDIR="$home/tmp" \
    BUILDAH_ISOLATION=chroot STORAGE_DRIVER=overlay "$@"
}

open_home() {
  [[ -O $cluster && -e $cluster/installed ]] || die "run 'rootless.sh install' first"
  id $user &>/dev/null || die "run 'buildah.sh install' first"
  install -d -o $user -g $user "$home"
  as_builder mkdir -p run tmp
}

# hand_over FROM TO [TAR_OPTION...]: copies a folder that the builder may be unable to read.
hand_over() {
  as_builder mkdir -p "$2"
  # tar's status 1 says that a file changed meanwhile, as happens to npm's cache whenever npm runs.
  { tar -C "$1" -c --warning=no-file-changed --warning=no-file-removed "${@:3}" . || (($? == 1)); } | as_builder tar -C "$2" -xp
}

# The stand-in for Node's image is the cluster's base layer with npm, which installs from the cache at /npm-cache.
ensure_base_image() {
  [[ $home/base.id -nt $cluster/installed ]] && return
  local root=$scratch/base
  hand_over "$cluster/tools/lib/node_modules/npm" "$root/npm"
  as_builder cp "$cluster/images/base.tar" "$root/"
  as_builder tee "$root/Dockerfile" >/dev/null <<DOCKERFILE
FROM scratch
ADD base.tar /
COPY npm /usr/local/lib/node_modules/npm
ENV PATH=/usr/local/bin:/usr/bin:/bin npm_config_cache=/npm-cache npm_config_offline=true
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
DOCKERFILE
  as_builder buildah build --tag $base_image --iidfile "$home/base.id" "$root"
}

build() {
  (($# == 3)) || die "usage: build NAME DIR ARCHIVE"
  [[ -f $2/Dockerfile ]] || die "$2 has no Dockerfile"
  local name=docker.io/library/$1 previous
  open_home
  scratch=$(as_builder mktemp -d)
  trap 'as_builder buildah unshare rm -rf "$scratch"' EXIT
  ensure_base_image
  hand_over "$2" "$scratch/context" --exclude node_modules --exclude .git
  hand_over "$(npm config get cache)/_cacache" "$scratch/cache/_cacache" --exclude ./tmp
  # npm looks its cache up by the registry's address.
  echo "registry=$(npm config get registry)" | as_builder tee "$scratch/npmrc" >/dev/null
  previous=$(as_builder buildah images --quiet "$name" 2>/dev/null) || true
  as_builder buildah build --pull-never --tag "$name" \
    --volume "$scratch/cache:/npm-cache" --volume "$scratch/npmrc:/usr/local/etc/npmrc" "$scratch/context"
  [[ -z $previous ]] || as_builder buildah rmi "$previous" || true
  as_builder buildah push --quiet "$name" "docker-archive:$scratch/image.tar:$name"
  as_builder cat "$scratch/image.tar" >"$3"
}

((EUID == 0)) || die "needs root, to become the user $user"
verb=${1:-}
shift || true
case $verb in
  install) install_builder ;;
  build) build "$@" ;;
  run) open_home && as_builder buildah "$@" ;;
  *) die "usage: buildah.sh install | build NAME DIR ARCHIVE | run ARGUMENT..." ;;
esac
