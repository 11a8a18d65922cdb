// BullMQ, adding jobs while a worker completes them.
// `bullmq.mjs REDIS_PORT COUNT BATCH IN_FLIGHT` prints the seconds.

import { Queue, Worker } from "bullmq";

const [port, count, batch, inFlight] = process.argv.slice(2).map(Number);
const connection = { host: "127.0.0.1", port };

const queue = new Queue("work", { connection, defaultJobOptions: { removeOnComplete: true } });
const worker = new Worker("work", async () => {}, { connection, concurrency: 200 });
await Promise.all([queue.waitUntilReady(), worker.waitUntilReady()]);

let completed = 0;
const finished = new Promise((resolve) => {
  worker.on("completed", () => {
    completed += 1;
    if (completed === count) resolve(null);
  });
});
const job = { name: "message", data: "x".repeat(256) };
const jobs = Array(batch).fill(job);
let added = 0;
const add = async () => {
  while (added < count) {
    added += batch;
    await (batch === 1 ? queue.add(job.name, job.data) : queue.addBulk(jobs));
  }
};
const began = performance.now();
await Promise.all([finished, ...Array.from({ length: inFlight }, add)]);
console.log((performance.now() - began) / 1000);
await Promise.all([worker.close(), queue.close()]);
