const Queue = require("bee-queue");
const { port, count, concurrency, id, data, inBulk, all, run } = require("./common");

const queue = new Queue("bench", {
  redis: { host: "127.0.0.1", port },
  removeOnSuccess: true,
  storeJobs: false,
  getEvents: false,
  sendEvents: false,
});
const job = (n) => queue.createJob(data(n)).setId(id(n));
const waiting = async () => (await queue.checkHealth()).waiting;

run(queue.ready(), {
  async single() {
    for (let n = 0; n < count; n++) await job(n).save();
    return waiting();
  },
  async bulk() {
    await inBulk(job, (jobs) => queue.saveAll(jobs));
    return waiting();
  },
  drain() {
    queue.process(concurrency, async () => {});
    return all(queue, "succeeded");
  },
});
