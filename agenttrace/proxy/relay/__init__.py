"""The relay transport, built on aiohttp. Clients reach it through a base URL."""
