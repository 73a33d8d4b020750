"""The reasons that both transports store as the error of an interrupted call."""

CLIENT_DISCONNECTED_MESSAGE = "The client disconnected."
PROXY_STOPPED_MESSAGE = "AgentTrace was stopped."

# In a 502 response, these follow the upstream's address.
IDLE_TIMEOUT_MESSAGE = "it sent nothing for longer than `idle_timeout`."
CONNECTION_CLOSED_MESSAGE = "it closed the connection early."
