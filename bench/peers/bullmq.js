const { Queue, Worker } = require("bullmq");
const { port, count, concurrency, now, id, data, inBulk, all, run } = require("./common");

const connection = { host: "127.0.0.1", port };
const queue = new Queue("bench", { connection });
const options = (n) => ({ deduplication: { id: id(n), ttl: 10000 }, removeOnComplete: true });
const work = (handler) => all(new Worker("bench", handler, { connection, concurrency }), "completed");

run(queue.waitUntilReady(), {
  async single() {
    for (let n = 0; n < count; n++) await queue.add("job", data(n), options(n));
    return queue.getWaitingCount();
  },
  async bulk() {
    await inBulk(
      (n) => ({ name: "job", data: data(n), opts: options(n) }),
      (jobs) => queue.addBulk(jobs),
    );
    return queue.getWaitingCount();
  },
  drain: () => work(async () => {}),
  async ping() {
    for (let n = 0; n < count; n++) {
      await queue.add("job", { user: n, kind: "pdf", sent: now() }, options(n));
      await new Promise((resolve) => setTimeout(resolve, 4));
    }
    return count;
  },
  async pong() {
    const delays = [];
    await work(async (job) => void delays.push(now() - job.data.sent));
    console.log("delays", delays.join(" "));
    return delays.length;
  },
});
