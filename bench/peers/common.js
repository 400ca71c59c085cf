// What the two Node peers share. See bench/peers.lua for the usage.
const [mode, port, count, concurrency] = process.argv.slice(2).map((word, i) => (i ? Number(word) : word));
const now = () => Number(process.hrtime.bigint()) / 1e9;
const BULK = 1000;

module.exports = {
  port,
  count,
  concurrency,
  now,
  id: (n) => "j" + String(n).padStart(31, "0"),
  data: (n) => ({ user: n, kind: "pdf", pages: 7 }),

  async inBulk(make, send) {
    for (let first = 0; first < count; first += BULK) await send(Array.from({ length: BULK }, (_, i) => make(first + i)));
  },

  // Resolves when `emitter` has told of `count` jobs, which it does after removing each.
  all: (emitter, event) =>
    new Promise((resolve) => {
      let seen = 0;
      emitter.on(event, () => ++seen === count && resolve(seen));
    }),

  async run(ready, modes) {
    await ready;
    const started = now();
    const jobs = await modes[mode]();
    process.stdout.write(`result ${jobs} ${now() - started}\n`, () => process.exit(0));
  },
};
