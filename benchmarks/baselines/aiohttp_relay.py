"""A minimal aiohttp reverse proxy: the baseline for the relay transport.

Usage: python aiohttp_relay.py PORT UPSTREAM_URL
"""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web


async def run_relay(port: int, upstream_url: str) -> None:
    async def forward_request(request: web.BaseRequest) -> web.StreamResponse:
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        async with session.post(upstream_url + request.path, data=await request.read(), headers=headers) as upstream:
            response_headers = {"content-type": upstream.headers["content-type"]}
            if upstream.content_length is not None:
                return web.Response(body=await upstream.read(), headers=response_headers)
            response = web.StreamResponse(headers=response_headers)
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                await response.write(chunk)
            return response

    async with aiohttp.ClientSession() as session:
        protocol_factory = web.Server(forward_request, access_log=None)
        server = await asyncio.get_running_loop().create_server(protocol_factory, "127.0.0.1", port)
        await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(run_relay(int(sys.argv[1]), sys.argv[2]))
