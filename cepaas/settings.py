"""The server's settings. Each is also a `CEPAAS_*` variable, which a command-line flag overrides."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

RoleName = Literal["core", "engine", "broker"]
ROLES: tuple[RoleName, ...] = ("core", "engine", "broker")

Port = Annotated[int, Field(ge=1, le=65535)]


class SetupError(Exception):
    """The server cannot run as it is set up. The message is one line that tells the operator what to change."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CEPAAS_", env_ignore_empty=True, frozen=True)

    data: Path = Path("cepaas-data")
    host: str = Field("127.0.0.1", min_length=1)
    http_port: Port = 8080
    mqtt_port: Port = 1883
    # URLs may hold passwords, so they stay out of the repr.
    queue: str = Field("embedded", repr=False)
    database: str | None = Field(None, repr=False)
    admin_token: SecretStr | None = None
    metrics_token: SecretStr | None = None
    role: RoleName | None = None  # None runs all three
    payload_bytes_max: int = Field(1024 * 1024, ge=1024, le=1024 * 1024)
    tick_ms: int = Field(100, ge=1, le=60_000)
    checkpoint_seconds: float = Field(10, gt=0, le=3600)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("data")
    @classmethod
    def _absolute(cls, data: Path) -> Path:
        return data.expanduser().absolute()

    @field_validator("log_level", mode="before")
    @classmethod
    def _any_case(cls, level: object) -> object:
        return level.lower() if isinstance(level, str) else level

    @property
    def database_url(self) -> str:
        return self.database or f"sqlite:///{self.data / 'cepaas.db'}"

    def folder(self, name: str = "") -> Path:
        """A folder of the data directory, made on first use. It holds readings, so only its owner may look inside."""
        for path in (self.data, self.data / name):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data / name


def load(**flags: object) -> Settings:
    """The settings from these flags and, where a flag is None, from the environment."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})  # type: ignore[arg-type]
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        given_as = f"CEPAAS_{name.upper()}" if flags.get(name) is None else f"--{name.replace('_', '-')}"
        raise SetupError(f'{given_as} is "{fault["input"]}": {fault["msg"].replace("Input", "it", 1)}') from None
