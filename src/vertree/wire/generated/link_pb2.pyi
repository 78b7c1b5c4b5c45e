from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Frame(_message.Message):
    __slots__ = ("greeting", "offset", "data", "acknowledged", "abort")
    GREETING_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    ABORT_FIELD_NUMBER: _ClassVar[int]
    greeting: Greeting
    offset: int
    data: bytes
    acknowledged: int
    abort: str
    def __init__(self, greeting: _Optional[_Union[Greeting, _Mapping]] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ..., acknowledged: _Optional[int] = ..., abort: _Optional[str] = ...) -> None: ...

class Greeting(_message.Message):
    __slots__ = ("version", "job", "resumes")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    RESUMES_FIELD_NUMBER: _ClassVar[int]
    version: int
    job: str
    resumes: bool
    def __init__(self, version: _Optional[int] = ..., job: _Optional[str] = ..., resumes: _Optional[bool] = ...) -> None: ...
