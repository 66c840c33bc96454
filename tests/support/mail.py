"""A mail server on loopback."""

from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from tests.support.servers import free_port


class MailServer:
    """Runs within `with`, and refuses addresses that start with `left@`. `url` lacks `&to=…`."""

    def __init__(self):
        self.mails, self.refused = [], []
        self._smtp = Controller(self, "127.0.0.1", free_port(), server_hostname="localhost")
        self.url = f"mailto://127.0.0.1:{self._smtp.port}?from=a@example.org"

    def __enter__(self):
        self._smtp.start()
        return self

    def __exit__(self, *exception):
        self._smtp.stop()

    @property
    def subjects(self):
        return [mail["subject"] for mail in self.mails]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("left@"):
            self.refused.append(address)
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"
