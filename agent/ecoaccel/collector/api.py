"""The routes that agents call."""

from typing import TypeVar

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from ecoaccel import __version__
from ecoaccel.certificate.keys import chain_pem
from ecoaccel.collector.intake import Intake, Refused
from ecoaccel.delivery import protocol

T = TypeVar("T")

_JSON = "application/json"


def create_app(intake: Intake) -> FastAPI:
    app = FastAPI(title="EcoAccel collector", version=__version__, docs_url=None, redoc_url=None, openapi_url=None)

    async def lot_of(request: Request) -> str:
        return await run_in_threadpool(intake.lot_for, _token(request))

    @app.exception_handler(Refused)
    def refuse(_: Request, error: Refused) -> Response:
        return Response(msgspec.json.encode(protocol.Refusal(str(error))), error.status, media_type=_JSON)

    @app.get(protocol.AUTHORITY)
    def authority() -> Response:
        return Response(chain_pem(intake.authority.chain), media_type="application/x-pem-file")

    @app.post(protocol.JOB)
    async def job(request: Request) -> Response:
        await lot_of(request)
        assignment = await run_in_threadpool(
            intake.assignment, _token(request), await _body(request, protocol.JobRequest)
        )
        return Response(msgspec.json.encode(assignment), media_type=_JSON)

    @app.post(protocol.ENROLMENTS)
    async def enrol(request: Request) -> Response:
        lot = await lot_of(request)
        enrolment = await run_in_threadpool(intake.enrol, lot, await _body(request, protocol.EnrolmentRequest))
        return Response(msgspec.json.encode(enrolment), media_type=_JSON)

    @app.post(protocol.CERTIFICATES)
    async def upload(request: Request) -> Response:
        lot = await lot_of(request)
        receipt = await run_in_threadpool(intake.accept, lot, await _body(request, protocol.Upload))
        return Response(receipt, media_type=_JSON)

    return app


def _token(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


async def _body(request: Request, kind: type[T]) -> T:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > protocol.LARGEST_BODY_BYTES:
            raise Refused(413, f"A request may hold at most {protocol.LARGEST_BODY_BYTES >> 20} MiB.")
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refused(400, f"The request cannot be read: {error}.") from None
