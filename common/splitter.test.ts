import fc from "fast-check";
import { expect, test } from "vitest";
import { Splitter } from "./splitter.ts";

test("bodies that are read into place come out whole, and stay as they were", () => {
  const size = fc.oneof(fc.nat(10), fc.nat(20_000), fc.nat(300_000));
  const property = fc.property(fc.array(size, { maxLength: 12 }), fc.array(size, { minLength: 1 }), (sizes, reads) => {
    const sent = sizes.map((length, i) => Buffer.alloc(length, `${i}abcdefg`));
    const stream = Buffer.concat(
      sent.flatMap((body) => [Buffer.from(body.length.toString(16).padStart(8, "0"), "hex"), body]),
    );
    const bodies = [];
    const splitter = new Splitter(2 ** 20, (body) => bodies.push(body));
    for (let at = 0, read = 0; at < stream.length; read++) {
      const room = splitter.room();
      const length = stream.copy(room, 0, at, Math.min(stream.length, at + 1 + read + reads[read % reads.length]));
      splitter.add(room, length);
      at += length;
    }
    expect(bodies.map((body, i) => Buffer.compare(body, sent[i]))).toEqual(sent.map(() => 0));
  });
  fc.assert(property, { seed: 1 });
});
