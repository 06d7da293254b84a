// @ts-check
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { findReply, generate, saveReplyOnce } from "./yours.mjs";

/** @type {(url: string, work: () => Promise<string>) => Promise<string>} */
async function checkpoint(url, work) {
  let kept = await fetch(url);
  if (kept.status === 404) kept = await fetch(url, { method: "PUT", body: await work() });
  if (!kept.ok) throw new Error(`checkpoint: ${kept.status}`);
  return kept.text(); // the first value stored, which may be another attempt's
}

/** @type {(req: import("node:http").IncomingMessage, res: import("node:http").ServerResponse) => Promise<unknown>} */
async function handle(req, res) {
  const lookup = req.method === "GET" && req.url?.match(/^\/internal\/operations\/([\w-]+)$/);
  if (!lookup && (req.method !== "POST" || req.url !== "/replies")) return res.writeHead(404).end();
  const operation = lookup ? lookup[1] : String(req.headers["semel-operation"]);
  if (!lookup) {
    res.setHeader("Semel-Cost", 0); // what an attempt costs if it finds the checkpoint
    const draft = await checkpoint(`${req.headers["semel-checkpoints"]}/draft`, async () => {
      const made = await generate(await text(req));
      res.setHeader("Semel-Cost", made.cents); // stays on the answer even if the save fails
      return made.text;
    });
    await saveReplyOnce(operation, draft);
  }
  const reply = await findReply(operation);
  if (!reply) return res.writeHead(404, { "Semel-Outcome": "not-started" }).end();
  if (reply.deleted) return res.writeHead(410).end();
  return res.writeHead(201, { "Content-Type": "application/json" }).end(JSON.stringify(reply));
}

createServer((req, res) => handle(req, res).catch((error) => {
  console.error(error);
  res.writeHead(500).end();
})).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
