import { expect, test } from "vitest";
import { Agenda } from "../../link/agenda.ts";
import type { Message, Question, Report } from "../../link/rooms/messages.ts";
import { readQuery } from "../../link/rooms/query.ts";
import { FakeClock } from "../../testing/fake-clock.ts";
import { Publisher } from "./publisher.ts";
import { RoomIndex } from "./room-index.ts";

/** An index and the publishers of the hosts "a" and "b", on a network that can lose messages. */
function start() {
  const clock = new FakeClock(() => {});
  const net = { isDown: false, isInLead: true, hasEnded: false };
  const answers = new Map<number, { atMs: number; answer: Record<string, never> }>();
  let [ids, asked] = [0, 0];
  const send = (host: string, message: Message) => {
    if (message.kind === "answer") answers.set(message.number, { atMs: clock.now(), answer: message.answer as never });
    else if (message.kind === "follow" && !net.isDown) hosts[host as "a"].follow("index", message.feed);
  };
  const index = new RoomIndex({
    type: "t",
    fields: ["x", "y"],
    uplink: { clock, agenda: new Agenda(clock), newId: () => `id${++ids}` },
    mail: { send },
    isInLead: () => net.isInLead,
    onEnded: () => (net.hasEnded = true),
  });
  const publisherOn = (host: string) =>
    new Publisher("t", clock, {
      send: (_to, message) => (net.isDown ? undefined : index.takeReports(host, message as never)),
    });
  const hosts = { a: publisherOn("a"), b: publisherOn("b") };
  const advance = (byMs: number) => {
    let isOver = false;
    clock.after(byMs, () => (isOver = true));
    while (clock.runDue() || (!isOver && (clock.skip(), true)));
  };
  const ask = (question: object, wanted: object = {}, number = ++asked) => {
    const whole = { ...question, query: readQuery(wanted), isChecked: true } as Question;
    index.ask("asker", { kind: "ask", type: "t", number, question: whole, timeoutMs: 30_000 });
    return number;
  };
  const list = (wanted?: object) => ask({ kind: "list", limit: 10 }, wanted);
  const match = (member: string, number?: number) =>
    ask({ kind: "match", member, mayCreate: true, avoid: [] }, {}, number);
  const outcome = (number: number) => (advance(0), answers.get(number)?.answer);
  const listed = () => (outcome(list())!.rows as Report[]).map(({ id }: Report) => id);
  index.setHosts(["a", "b"]);
  return { index, hosts, net, answers, advance, list, match, outcome, listed };
}

function room(id: string, epoch = 1, fields: object = {}): Report {
  return { id, generation: 1, epoch, taken: 0, row: { id, members: 0, maxMembers: 2, locked: false, ...fields } };
}

test("makes good a lost report", () => {
  const { hosts, net, advance, listed } = start();
  for (const id of ["gone", "kept"]) hosts.a.publish(room(id));
  expect(listed()).toEqual(["gone", "kept"]);
  net.isDown = true;
  hosts.a.publish({ ...room("gone"), row: undefined });
  hosts.a.publish(room("new"));
  advance(100);
  net.isDown = false;
  advance(1_000);
  expect(listed()).toEqual(["gone", "kept", "new"]);
  advance(6_000);
  expect(listed()).toEqual(["kept", "new"]);
});

test("believes the host with the later epoch, whichever report comes first", () => {
  const { index, hosts, advance, listed } = start();
  hosts.b.publish(room("moved", 2));
  hosts.b.publish({ ...room("ended", 2), row: undefined });
  advance(0);
  for (const id of ["moved", "ended", "purged", "crashed"]) hosts.a.publish(room(id));
  for (const id of ["moved", "purged"]) hosts.a.withdraw(id);
  advance(0);
  index.setHosts(["b"]);
  advance(4_000);
  expect(listed()).toEqual(["crashed", "moved", "purged"]);
  advance(2_000);
  expect(listed()).toEqual(["moved"]);
});

test("waits for every host's rooms before it answers, and 2 s at most for a silent host", () => {
  const { index, hosts, answers, advance, match } = start();
  Object.assign(hosts, { silent: { follow() {} } });
  index.setHosts(["a", "b", "silent"]);
  hosts.b.publish(room("far"));
  const number = match("p");
  advance(5_000);
  expect(answers.get(number)).toEqual({ atMs: 2_000, answer: { id: "far", isNew: false } });
});

test("promises one seat to a repeated question, and takes back a seat that is not used", () => {
  const { hosts, advance, match, outcome } = start();
  hosts.a.publish(room("r"));
  const first = match("p");
  for (const number of [first, match("p", first), match("q"), match("q")]) expect(outcome(number)?.id ?? "r").toBe("r");
  expect(outcome(match("s"))).toMatchObject({ isNew: true });
  const follower = match("t");
  expect(outcome(follower)).toBeUndefined();
  advance(4_000);
  expect(outcome(follower)).toMatchObject({ isNew: true });
  advance(7_000);
  expect(outcome(match("u"))).toEqual({ id: "r", isNew: false });
});

test("answers a quick question ahead of any number of slow ones, and rests between those", () => {
  const { hosts, answers, advance, list, outcome } = start();
  for (let id = 0; id < 20_000; id++) hosts.a.publish(room(`r${id}`, 1, { x: id % 2, y: id % 2 }));
  outcome(list({ where: { x: 0, y: 0 } }));
  advance(1_000);
  const slow = Array.from({ length: 50 }, (_, index) => list({ where: { x: 0, y: { min: 1, max: 2 + index } } }));
  expect(outcome(list({ where: { x: 1 } }))!.rows).toHaveLength(10);
  expect(slow.filter((number) => answers.has(number)).length).toBeLessThan(2);
  advance(2_000);
  expect(slow.map((number) => answers.get(number)!.answer.rows)).toEqual(slow.map(() => []));
  expect(answers.get(slow.at(-1)!)!.atMs).toBeGreaterThan(1_400);
});

test("ends once it is neither in the lead nor asked", () => {
  const { net, advance, listed } = start();
  advance(20_000);
  listed();
  net.isInLead = false;
  advance(4_000);
  expect(net.hasEnded).toBe(false);
  advance(2_000);
  expect(net.hasEnded).toBe(true);
});
