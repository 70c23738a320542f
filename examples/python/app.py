"""A limit for each address, as FastAPI middleware.

    pip install -r requirements.txt
    uvicorn app:app --port 8000

REDIS_URL names the server; end it in ?protocol=2 or ?protocol=3 to choose RESP2 or RESP3.
With REDIS_CLUSTER=1 it names any node of a Cluster.
"""

import math
import os

from fastapi import FastAPI, Request, Response
from redis.asyncio import Redis, RedisCluster

url = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")
redis = (RedisCluster if os.environ.get("REDIS_CLUSTER") else Redis).from_url(url)
app = FastAPI()


@app.middleware("http")
async def rate_limit(request: Request, call_next):
    key = f"web:{request.client.host}"
    allowed, _limit, _remaining, wait, *_ = await redis.execute_command("RL.FIXED", key, 5, "1h")
    if not allowed:
        return Response(status_code=429, headers={"Retry-After": str(math.ceil(wait / 1000))})
    return await call_next(request)


@app.get("/")
async def hello():
    return "hello"
