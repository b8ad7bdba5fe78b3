"""A ticket service over HTTP. A ticket and its entry in the index commit, or roll back, together.

Run it with `uvicorn --app-dir examples fastapi_service:app`. It needs fastapi, uvicorn, greenlet
and aiosqlite, or asyncpg if DATABASE_URL is postgresql+asyncpg://USER:PASSWORD@HOST/DATABASE.
"""

import contextlib
import os
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException
from fastapi.responses import JSONResponse
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import neardex

engine = create_async_engine(os.environ.get("DATABASE_URL", "sqlite+aiosqlite:///tickets.db"))
sessions = async_sessionmaker(engine)
Text = Annotated[str, Body(embed=True)]


class Base(DeclarativeBase):
    pass


class Ticket(Base):
    __tablename__ = "tickets"
    # SQLite would otherwise give a deleted ticket's id, which a link may still use, to a new one.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str]
    text: Mapped[str]


@contextlib.asynccontextmanager
async def lifespan(app):
    neardex.warm_up()  # Now no request has to wait for a compiler.
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
        app.state.index = await connection.run_sync(
            neardex.Index, id_type="int", partition_by="tenant"
        )
    yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


async def with_index(session, call):
    return await session.run_sync(lambda session: call(app.state.index.using(session)))


@app.exception_handler(neardex.InvalidValueError)
async def refuse(request, error):
    return JSONResponse({"detail": str(error)}, status_code=422)


@app.post("/{tenant}/tickets")
async def open_ticket(tenant: str, text: Text):
    async with sessions.begin() as session:
        ticket = Ticket(tenant=tenant, text=text)
        session.add(ticket)
        await session.flush()
        assignment = await with_index(
            session, lambda index: index.assign(ticket.id, text, {"tenant": tenant})
        )
        return {"id": ticket.id, "incident": assignment.group}


@app.post("/{tenant}/duplicates")
async def find_duplicates(tenant: str, text: Text):
    """List the tickets that a complete draft nearly repeats, before it is filed.

    Whole texts are compared, so a few typed words will not find a long ticket. For a search box,
    use the database's full-text search.
    """
    async with sessions.begin() as session:
        matches = await with_index(
            session, lambda index: index.query(text, where={"tenant": tenant})
        )
    return [{"id": match.id, "similarity": match.similarity} for match in matches]


@app.delete("/{tenant}/tickets/{id}", status_code=204)
async def delete_ticket(tenant: str, id: int):
    async with sessions.begin() as session:
        ticket = await session.get(Ticket, id)
        if ticket is None or ticket.tenant != tenant:
            raise HTTPException(404)
        await session.delete(ticket)
        await with_index(session, lambda index: index.remove(id))
