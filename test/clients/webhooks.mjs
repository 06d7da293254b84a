// @ts-check
// Usage: node webhooks.mjs deliver SECRET URL, or node webhooks.mjs verify SECRET BODY HEADERS_AS_JSON
import { Webhook } from "standardwebhooks";

const [job, secret, ...args] = process.argv.slice(2);
const webhook = new Webhook(secret);
const body = JSON.stringify({ patient: "Zoë", note: "two\nlines" });
const now = new Date();

/**
 * Returns the code of the gateway's refusal, or "accepted".
 * @param {string} id
 * @param {{at?: Date, sent?: string, signers?: Webhook[]}} [options]
 */
async function deliver(id, { at = now, sent = body, signers = [webhook] } = {}) {
  const answer = await fetch(args[0], {
    method: "POST",
    body: sent,
    headers: {
      "source-id": "ward",
      "webhook-id": id,
      "webhook-timestamp": String(Math.floor(at.getTime() / 1000)),
      "webhook-signature": signers.map((signer) => signer.sign(id, at, body)).join(" "),
    },
  });
  const { code } = await answer.json();
  return answer.ok ? "accepted" : String(code);
}

if (job === "verify") {
  console.log(JSON.stringify(webhook.verify(args[0], JSON.parse(args[1]))));
} else {
  const stranger = new Webhook(`whsec_${btoa("a secret that nobody listed")}`);
  const report = {
    first: await deliver("msg_1"),
    again: await deliver("msg_1"),
    resigned: await deliver("msg_1", { at: new Date(now.getTime() + 1000) }),
    rotating: await deliver("msg_2", { signers: [stranger, webhook] }),
    stranger: await deliver("msg_3", { signers: [stranger] }),
    altered: await deliver("msg_4", { sent: `${body} ` }),
    stale: await deliver("msg_5", { at: new Date(now.getTime() - 600_000) }),
  };
  console.log(JSON.stringify(report));
}
