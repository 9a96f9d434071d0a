"""Credentials that a person gives on the command line, where there is no Secret to read."""

import ssl
from dataclasses import dataclass

from workers.github.credentials import Credential
from workers.github.network import Network
from workers.github.proxies import Proxies


@dataclass(frozen=True)
class GivenCredentials:
    """Stands in for a `SecretReader`. `name` says where they came from, for messages."""

    name: str
    given: Credential
    trust: ssl.SSLContext

    def credential(self) -> Credential:
        return self.given

    def network(self) -> Network:
        return Network(Proxies.from_environment(), self.trust)

    def proxy_environment(self) -> dict[str, str]:
        """A process's own proxy variables are never passed on to runners."""
        return {}
