"""A client of the status WebSocket."""

import json

from websockets.sync.client import connect


def socket_for(server, agent, **options):
    url, headers = server.origin.replace("http", "ws") + "/events", {"authorization": f"Bearer {agent.token}"}
    return connect(url, subprotocols=["repomcp.events.v1"], additional_headers=headers, proxy=None, **options)


def next_of(socket, **wanted):
    while not wanted.items() <= (message := json.loads(socket.recv(60))).items():
        pass
    return message
