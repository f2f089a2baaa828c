from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from cepaas.access import Right
from cepaas.core.templates import library, parameters, service
from cepaas.core.web.guard import GuardedRoute, needs
from cepaas.core.web.shapes import TENANT_PATH, Id, Page, Paging

router = APIRouter(prefix=f"{TENANT_PATH}/templates", tags=["templates"], route_class=GuardedRoute)


class TemplateParameter(BaseModel):
    name: str
    label: str
    kind: parameters.Kind
    default: str
    help: str
    choices: list[str] | None


class Template(BaseModel):
    id: str
    title: str
    summary: str
    clears: str = Field(description="How its alarm is cleared.")
    parameters: list[TemplateParameter]


class TemplateSource(BaseModel):
    name: str = Field(description="A name that would suit the app.")
    source: str


def _show_parameter(parameter: parameters.Parameter) -> TemplateParameter:
    return TemplateParameter(
        name=parameter.name,
        label=parameter.label,
        kind=parameter.kind,
        default=parameter.default,
        help=parameter.help,
        choices=list(parameter.code) if isinstance(parameter, parameters.Choice) else None,
    )


def _show(template: library.Template) -> Template:
    return Template(
        id=template.id,
        title=template.title,
        summary=template.summary,
        clears=template.clears,
        parameters=[_show_parameter(each) for each in template.parameters],
    )


@router.get("", openapi_extra=needs(Right.READ))
async def list_templates(tenant: Id, window: Paging) -> Page[Template]:
    templates, cursor = window.cut(list(library.LIBRARY.values()))
    return Page[Template](items=[_show(template) for template in templates], next=cursor)


@router.get("/{template}", openapi_extra=needs(Right.READ))
async def get_template(tenant: Id, template: Id) -> Template:
    return _show(service.get(template))


@router.get("/{template}/source", openapi_extra=needs(Right.READ))
def get_template_source(tenant: Id, template: Id, request: Request) -> TemplateSource:
    """The app, to edit or to deploy. Give the template's parameters in the query; the rest have their defaults."""
    return TemplateSource(name=template, source=service.fill(service.get(template), request.query_params))
