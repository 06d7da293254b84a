// @ts-check
// Usage: node openai.mjs SCENARIO URL
import OpenAI from "openai";

const [scenario, baseURL] = process.argv.slice(2);

/** @type {{statuses: number[], replayed: boolean[], texts: string[], code?: string | null}} */
const report = { statuses: [], replayed: [], texts: [] };

const client = new OpenAI({
  baseURL,
  apiKey: "test-key",
  maxRetries: 2,
  fetch: async (url, init) => {
    const answer = await fetch(url, init);
    report.statuses.push(answer.status);
    report.replayed.push(answer.headers.has("Idempotent-Replayed"));
    return answer;
  },
});

/** @type {OpenAI.ChatCompletionCreateParamsNonStreaming} */
const chat = { model: "test", messages: [{ role: "user", content: "Hello" }] };
// The SDK sends no key unless it is given the header.
const keyed = { headers: { "Idempotency-Key": "chat-1" } };

/** @type {Record<string, () => Promise<void>>} */
const scenarios = {
  async untilLimited() {
    while (!report.statuses.includes(429) && report.statuses.length < 20) await client.chat.completions.create(chat);
  },
  async keyed() {
    await client.chat.completions.create(chat, keyed);
  },
  async unkeyed() {
    await client.chat.completions.create(chat);
  },
  async streamTwice() {
    for (let i = 0; i < 2; i++) {
      let text = "";
      for await (const chunk of await client.chat.completions.create({ ...chat, stream: true }, keyed)) {
        text += chunk.choices[0].delta.content;
      }
      report.texts.push(text);
    }
  },
};

try {
  await scenarios[scenario]();
} catch (error) {
  if (!(error instanceof OpenAI.APIError) || error.status === undefined) throw error;
  report.code = error.code;
}
console.log(JSON.stringify(report));
