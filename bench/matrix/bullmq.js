const { FlowProducer, Queue, Worker } = require("bullmq");
const { connection, workload, data, optionsOf, inSlices, spendTime, run } = require("./common");

const queue = new Queue("bench", { connection });

function job(n) {
  const { priorities, delay, keep, fail_once } = optionsOf(n);
  const opts = {
    deduplication: { id: "j" + String(n).padStart(31, "0"), ttl: 10000 },
    removeOnComplete: keep ? { age: keep } : true,
    priority: priorities && 1 + (n % priorities),
    delay: delay && delay * 1000,
    attempts: fail_once && 2,
    backoff: fail_once && { type: "fixed", delay: 1 }, // With none, it retries at about half the rate.
  };
  return { name: "job", data: data(n), opts };
}

function flow(n) {
  const node = (name, i) => ({ name, queueName: "bench", data: data(i), opts: { removeOnComplete: true } });
  return { ...node("parent", n), children: Array.from({ length: workload.children }, (_, i) => node("child", i)) };
}

async function handle(job) {
  if (job.name === "parent") return Object.keys(await job.getChildrenValues()).length;
  if (job.name === "child") return job.data.user;
  const { keep, fail_once } = optionsOf(job.data.user);
  if (fail_once && job.attemptsMade === 0) throw new Error("try again");
  await spendTime();
  return keep && { pages: job.data.pages };
}

run(queue.waitUntilReady(), {
  async fill() {
    if (workload.limit) await queue.setGlobalConcurrency(workload.limit);
    if (workload.children) return workload.jobs;
    if (workload.singly) await inSlices(1, ([n]) => queue.add("job", data(n), job(n).opts));
    else await inSlices(1000, (slice) => queue.addBulk(slice.map(job)));
    return queue.getJobCountByTypes("waiting", "prioritized", "delayed");
  },
  work() {
    // jobq's parents enqueue their children as they run, so these are added within the measured time too.
    const flows = workload.children && new FlowProducer({ connection });
    if (flows) inSlices(10, (slice) => flows.addBulk(slice.map(flow)));
    const limiter = workload.rate && { max: workload.rate, duration: 1000 };
    return new Worker("bench", handle, { connection, concurrency: workload.concurrency, limiter });
  },
});
