from fastapi import APIRouter

from cepaas.core.web.guard import GuardedRoute
from cepaas.core.web.shapes import TENANT_PATH

router = APIRouter(prefix=TENANT_PATH, tags=["certificates"], route_class=GuardedRoute)
