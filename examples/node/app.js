// A limit for each address, as Express middleware.
//
//   npm install
//   node app.js
//
// REDIS_URL names the server, and REDIS_PROTOCOL=2 or 3 chooses RESP2 or RESP3.

const express = require("express");
const Redis = require("ioredis");

const { REDIS_URL = "redis://127.0.0.1:6379", REDIS_PROTOCOL = 3, PORT = 8000 } = process.env;
const redis = new Redis(REDIS_URL, {
  protocol: Number(REDIS_PROTOCOL),
  // A call whose reply was lost may have been charged, so it is not sent again.
  maxRetriesPerRequest: 0,
});
const app = express();

app.use(async (request, response, next) => {
  const [allowed, , , wait] = await redis.call("RL.FIXED", `web:${request.ip}`, 5, "1h");
  if (allowed) return next();
  response.set("Retry-After", Math.ceil(wait / 1000)).sendStatus(429);
});

app.get("/", (request, response) => response.send("hello"));
app.listen(PORT, "127.0.0.1");
