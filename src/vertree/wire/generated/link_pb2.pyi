from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Trainings(_message.Message):
    __slots__ = ("model", "jobs")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    model: str
    jobs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, model: _Optional[str] = ..., jobs: _Optional[_Iterable[str]] = ...) -> None: ...

class Granted(_message.Message):
    __slots__ = ("grants",)
    class Grant(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NO_PART: _ClassVar[Granted.Grant]
        NOTHING: _ClassVar[Granted.Grant]
        ANSWERS: _ClassVar[Granted.Grant]
        ANSWERS_AND_A_COPY: _ClassVar[Granted.Grant]
    NO_PART: Granted.Grant
    NOTHING: Granted.Grant
    ANSWERS: Granted.Grant
    ANSWERS_AND_A_COPY: Granted.Grant
    GRANTS_FIELD_NUMBER: _ClassVar[int]
    grants: _containers.RepeatedScalarFieldContainer[Granted.Grant]
    def __init__(self, grants: _Optional[_Iterable[_Union[Granted.Grant, str]]] = ...) -> None: ...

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
