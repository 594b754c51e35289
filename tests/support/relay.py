"""Stands between a node and PostgreSQL on loopback, to watch that wire and to cut it."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Link)
        self.port = cluster.port
        self.round_trips = 0
        self.lose_commit_of = None
        """Bytes. The next transaction that holds them commits, but its answer is lost."""

    def url(self, database):
        return database.replace(f":{self.port}/", f":{self.server_address[1]}/")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Link(BaseRequestHandler):
    def handle(self):
        relay, node, doomed, asked = self.server, self.request, False, b""
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.port)) as database:
            for end in (node, database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select([node, database], [], [])[0][0]).recv(1 << 20):
                if end is node:
                    relay.round_trips += not asked
                    asked += data
                    database.sendall(data)
                    continue
                if relay.lose_commit_of and relay.lose_commit_of in asked:
                    doomed, relay.lose_commit_of = True, None
                if doomed and b"COMMIT" in asked:
                    return
                asked = b""
                node.sendall(data)
