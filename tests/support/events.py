"""A client of the status WebSocket."""

import json

from websockets.sync.client import connect


def socket_for(server, agent, **options):
    """Connects with the agent's token. Use the result in a `with` statement."""
    url = server.origin.replace("http", "ws") + "/events"
    headers = {"authorization": f"Bearer {agent.token}"}
    return connect(url, subprotocols=["repomcp.events.v1"], additional_headers=headers, proxy=None, **options)


def next_of(socket, **fields):
    """Returns the next message that has all these fields and values, skipping any others."""
    while True:
        message = json.loads(socket.recv(timeout=60))
        if fields.items() <= message.items():
            return message
