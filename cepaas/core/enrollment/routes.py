from cepaas.core.enrollment.approval_routes import router as approval_router
from cepaas.core.enrollment.approval_routes import signed_in_router
from cepaas.core.enrollment.endpoints import router as endpoints_router
from cepaas.core.enrollment.page import router as page_router
from cepaas.core.enrollment.token_routes import public_router as redeeming_router
from cepaas.core.enrollment.token_routes import router as token_router

__all__ = ["approval_router", "endpoints_router", "page_router", "redeeming_router", "signed_in_router", "token_router"]
