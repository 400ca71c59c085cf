// BullMQ with what jobq does by default: a marker for ten seconds, and no record. See bench/cost.lua for the usage.
const readline = require("readline");
const { Queue, Worker } = require("bullmq");

const [role, url] = process.argv.slice(2);
const connection = { host: "127.0.0.1", port: Number(new URL(url).port) };

async function produce() {
  const queue = new Queue("bench", { connection });
  let count = 0;
  for await (const _ of readline.createInterface({ input: process.stdin })) {
    count++;
    const deduplication = { id: String(count).padStart(32, "j"), ttl: 10000 };
    await queue.add("job", { user: count, kind: "pdf", pages: 7 }, { deduplication, removeOnComplete: true });
    console.log();
  }
}

if (role === "producer") produce();
else new Worker("bench", async () => {}, { connection }).on("completed", () => console.log());
