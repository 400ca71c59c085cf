const Redis = require("ioredis");
const { Queue, Worker } = require("groupmq");
const { connection, workload, data, inSlices, spendTime, run } = require("./common");

const redis = new Redis(connection);
const queue = new Queue({ redis, namespace: "bench", autoBatch: { size: 100, maxWaitMs: 1 } });
const add = (n) => queue.add({ groupId: "g" + (n % workload.groups), data: data(n) });

run(redis.ping(), {
  async fill() {
    let added = 0;
    await inSlices(1000, async (slice) => (added += (await Promise.all(slice.map(add))).length));
    return added;
  },
  work() {
    const worker = new Worker({ queue, concurrency: workload.concurrency, handler: spendTime });
    worker.run();
    return worker;
  },
});
