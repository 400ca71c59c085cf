// What the Node peers of the matrix share. bench/matrix/trial.lua has the usage.
const fs = require("fs");

const [mode, port, description, gate] = process.argv.slice(2);
const workload = JSON.parse(description);
const now = () => Number(process.hrtime.bigint()) / 1e9;
const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

module.exports = {
  connection: { host: "127.0.0.1", port: Number(port), maxRetriesPerRequest: null },
  workload,
  data: (n) => ({ user: n, kind: "pdf", pages: 7 }),

  // Returns the options of job `n`. A mixed workload's jobs take turns among its `mix`.
  optionsOf: (n) => (workload.mix ? workload.mix[n % workload.mix.length] : workload),

  async inSlices(size, send) {
    for (let first = 0; first < workload.jobs; first += size)
      await send(Array.from({ length: Math.min(size, workload.jobs - first) }, (_, i) => first + i));
  },

  async spendTime() {
    if (workload.wait) await sleep(workload.wait);
    if (workload.compute) for (const end = now() + workload.compute; now() < end; );
  },

  async run(ready, { fill, work }) {
    await ready;
    if (mode === "fill") return process.stdout.write(`filled ${await fill()}\n`, () => process.exit(0));
    console.log("ready");
    while (!fs.existsSync(gate)) await sleep(0.001);
    let done = 0;
    let last = now();
    work().on("completed", () => {
      done++;
      last = now();
    });
    setInterval(() => console.log(`done ${done} ${last}`), 100);
  },
};
