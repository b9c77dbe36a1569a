// @ts-check
// A WASI 0.2 component that passes each request on to the URL in UPSTREAM, and streams the answer back.
import { getEnvironment } from "wasi:cli/environment@0.2.10";

/** @param {Request} request */
async function relay(request) {
  const upstream = new Map(getEnvironment()).get("UPSTREAM");
  const { pathname, search } = new URL(request.url);
  try {
    return await fetch(upstream + pathname + search, { method: request.method, body: request.method === "POST" ? request.body : null });
  } catch (error) {
    return new Response(`${upstream} does not answer: ${error}\n`, { status: 502 });
  }
}

addEventListener("fetch", (event) => {
  const asked = /** @type {FetchEvent} */ (event);
  asked.respondWith(relay(asked.request));
});
