// @ts-check
// Usage: node ratelimit.mjs URL. Sends three requests and reports how the parser reads each answer.
import { getRateLimit } from "ratelimit-header-parser";

const report = [];
for (let i = 0; i < 3; i++) {
  const answer = await fetch(process.argv[2], { headers: { Authorization: "Bearer test" } });
  await answer.arrayBuffer();
  const read = getRateLimit(answer.headers);
  const resetIn = read?.reset && Math.round((read.reset.getTime() - Date.now()) / 1000);
  report.push({ status: answer.status, limit: read?.limit, remaining: read?.remaining, retryAfter: read?.retryAfter, resetIn });
}
console.log(JSON.stringify(report));
