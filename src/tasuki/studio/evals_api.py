"""The routes that show and run the eval cases."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from tasuki.studio.evals import Evals
from tasuki.studio.web import json_response

router = APIRouter()


async def _evals(request: Request) -> Evals:
    evals: Evals = request.app.state.evals
    return evals


Runs = Annotated[Evals, Depends(_evals)]


@router.get("/evals")
async def show(evals: Runs) -> Response:
    return json_response(evals.view())


@router.post("/evals/run")
async def run(evals: Runs) -> Response:
    evals.start()
    return json_response(evals.view())


@router.post("/evals/stop")
async def stop(evals: Runs) -> Response:
    await evals.stop()
    return json_response(evals.view())
