// A real scheduler for each test, behind a link that the test can break.
//
// SCHEDULER is the program, and REDIS_URL a server that the tests share under their own prefixes.
// LONE_REDIS_URL is one that is no Cluster, so that a link can stand in front of it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import net from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { test as nodeTest } from "node:test";

import { Node, Publisher, Session } from "@holdfast/sdk";

const DEADLINE_MS = 40_000;
const SECRET = "0123456789abcdef0123456789abcdef";
export const JWT = { JWT__SECRET: SECRET };

/** `settings` are variables, less HOLDFAST_SCHEDULER__. */
export function test(name, settings, body) {
  nodeTest(name, { timeout: DEADLINE_MS }, async (context) => {
    const rig = new Rig(settings);
    context.after(() => rig.dispose());
    await rig.start();
    await body(rig);
  });
}

export function token(role, sub, { seconds = 600, ...claims } = {}) {
  const exp = Math.ceil(Date.now() / 1000) + seconds;
  const parts = [{ alg: "HS256" }, { sub, role, exp, ...claims }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"));
  const signature = createHmac("sha256", SECRET).update(signed.join(".")).digest("base64url");
  return [...signed, signature].join(".");
}

export async function until(condition) {
  const deadline = Date.now() + DEADLINE_MS;
  while (!(await condition())) {
    assert(Date.now() < deadline, `still false: ${condition}`);
    await sleep(10);
  }
}

/** A promise that the test opens. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return Object.assign(opened, { open });
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

export const range = (length) => Array.from({ length }, (_, index) => index);

/** A TCP proxy. */
class Link {
  upstream = 0;
  /** How late the scheduler hears what a client sends. */
  delayMs = 0;
  /** What has been lost on its way from the scheduler. */
  lostReplies = "";
  #mode = "pass";
  #sockets = new Set();
  #server = net.createServer((client) => this.#relay(client));

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
  }

  loseReplies() {
    this.#mode = "lose replies";
  }

  /** Today's connections carry nothing more, and nobody is told. */
  freeze() {
    for (const socket of this.#sockets) socket.pause();
  }

  refuse() {
    this.cut();
    this.#mode = "refuse";
  }

  /** Ends today's connections, and lets new ones pass. */
  cut() {
    this.#mode = "pass";
    for (const socket of this.#sockets) socket.destroy();
  }

  dispose() {
    this.cut();
    this.#server.close();
  }

  #relay(client) {
    if (this.#mode === "refuse") return client.destroy();
    const server = net.connect(this.upstream, "127.0.0.1");
    client.on("data", (data) => {
      if (this.delayMs) setTimeout(() => server.write(data), this.delayMs);
      else server.write(data);
    });
    server.on("data", (data) => {
      if (this.#mode === "lose replies") this.lostReplies += data;
      else client.write(data);
    });
    for (const [socket, other] of [
      [client, server],
      [server, client],
    ]) {
      this.#sockets.add(socket.setNoDelay());
      socket.on("error", () => {});
      socket.on("close", () => other.end());
    }
  }
}

class Rig {
  link = new Link();
  /** What the clients have given to `onError`. */
  errors = [];
  #steady = new Link();
  #redis = new Link();
  #clients = [];
  #environment;
  #process;

  constructor(settings) {
    const all = Object.entries({ PHASE2__KEY_PREFIX: `t${randomUUID()}`, ...settings });
    this.#environment = {
      REDIS_URL: process.env.REDIS_URL,
      ...Object.fromEntries(all.map(([name, value]) => [`HOLDFAST_SCHEDULER__${name}`, value])),
    };
  }

  async start() {
    await this.link.start();
    await this.#steady.start();
    /** Goes to the scheduler, whatever is done to `link`. */
    this.url = this.#steady.url;
    this.publisher = new Publisher(this.url);
    await this.#launch();
  }

  async restart() {
    this.#process.kill("SIGTERM");
    await once(this.#process, "exit");
    await this.#launch();
  }

  /** Leaves the scheduler running, with no way to Redis. */
  async loseRedis() {
    await this.#redis.start();
    this.#redis.upstream = Number(new URL(process.env.LONE_REDIS_URL).port);
    this.#environment.REDIS_URL = this.#redis.url.replace("http", "redis");
    await this.restart();
    this.#redis.refuse();
  }

  session({ url = this.link.url, ...options } = {}) {
    return this.#keep(new Session(url, { onError: this.#onError, ...options }));
  }

  node(handlers, { url = this.link.url, ...options } = {}) {
    return this.#keep(new Node(url, handlers, { onError: this.#onError, ...options }));
  }

  codes() {
    return this.errors.map((error) => error.code);
  }

  async dispose() {
    await Promise.all(this.#clients.map((client) => client.close({ timeoutMs: 0 })));
    this.#process?.kill("SIGKILL");
    this.link.dispose();
    this.#steady.dispose();
    this.#redis.dispose();
  }

  #onError = (error) => this.errors.push(error);

  #keep(client) {
    this.#clients.push(client);
    return client;
  }

  async #launch() {
    const flags = ["--instance-id", "a", "--listen", "127.0.0.1:0"];
    this.#process = spawn(process.env.SCHEDULER, flags, { env: this.#environment });
    const port = await new Promise((resolve, reject) => {
      let log = "";
      this.#process.on("close", () => reject(new Error(`the scheduler has ended:\n${log}`)));
      createInterface({ input: this.#process.stderr }).on("line", (line) => {
        log += `${line}\n`;
        if (line.includes('"listening"')) resolve(JSON.parse(line).address.split(":")[1]);
      });
    });
    await until(async () => (await fetch(`http://127.0.0.1:${port}/readyz`)).ok);
    this.link.upstream = this.#steady.upstream = Number(port);
  }
}
