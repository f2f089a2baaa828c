from datetime import datetime
from typing import Annotated, Self

from pydantic import BaseModel, Field

from cepaas.core.certificates.service import Issued
from cepaas.core.enrollment import limits
from cepaas.core.web.shapes import instant

EXAMPLE_REQUEST = (
    "-----BEGIN CERTIFICATE REQUEST-----\n"
    "MIGOMEICAQAwDzENMAsGA1UEAwwEZ3ctMTAqMAUGAytlcAMhAGRkNmWoRQRcz4Fw\n"
    "iRdJLdZ/hHHwde2kUeW3qGNiRi5koAAwBQYDK2VwA0EAHKREmKQg3M6lDgjK/QrQ\n"
    "CHBRkuYjaM51QSKOFoQ2jtvWijyg8xAmne+y+BvM2HFy9h8lB6hbqGU4CHgWvrnk\n"
    "Bw==\n"
    "-----END CERTIFICATE REQUEST-----\n"
)

SigningRequest = Annotated[
    str,
    Field(
        max_length=limits.SIGNING_REQUEST_CHARACTERS_MAX,
        description="PKCS #10, in PEM. Only its public key is used.",
        examples=[EXAMPLE_REQUEST],
    ),
]


class IssuedCertificate(BaseModel):
    id: str
    certificate: str = Field(description="PEM.")
    authority: str = Field(description="The PEM of the certificate that signed it.")
    expires: datetime

    @classmethod
    def of(cls, issued: Issued) -> Self:
        expires = instant(issued.credential.expires_ms or 0)
        return cls(id=issued.credential.id, certificate=issued.certificate, authority=issued.authority, expires=expires)
