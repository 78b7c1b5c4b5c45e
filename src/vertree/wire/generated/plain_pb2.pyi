from vertree.wire.generated import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Labels(_message.Message):
    __slots__ = ("target", "gradients", "classes", "amounts")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    AMOUNTS_FIELD_NUMBER: _ClassVar[int]
    target: _common_pb2.Target
    gradients: _common_pb2.Gradients
    classes: _common_pb2.Numbers
    amounts: _common_pb2.Numbers
    def __init__(self, target: _Optional[_Union[_common_pb2.Target, _Mapping]] = ..., gradients: _Optional[_Union[_common_pb2.Gradients, _Mapping]] = ..., classes: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., amounts: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class Propose(_message.Message):
    __slots__ = ("start", "stop")
    START_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    start: int
    stop: int
    def __init__(self, start: _Optional[int] = ..., stop: _Optional[int] = ...) -> None: ...

class Proposals(_message.Message):
    __slots__ = ("columns",)
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[Candidates]
    def __init__(self, columns: _Optional[_Iterable[_Union[Candidates, _Mapping]]] = ...) -> None: ...

class Candidates(_message.Message):
    __slots__ = ("gain", "cut", "placed", "branches")
    GAIN_FIELD_NUMBER: _ClassVar[int]
    CUT_FIELD_NUMBER: _ClassVar[int]
    PLACED_FIELD_NUMBER: _ClassVar[int]
    BRANCHES_FIELD_NUMBER: _ClassVar[int]
    gain: _containers.RepeatedScalarFieldContainer[float]
    cut: _common_pb2.Numbers
    placed: _common_pb2.Numbers
    branches: _common_pb2.Histogram
    def __init__(self, gain: _Optional[_Iterable[float]] = ..., cut: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., placed: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., branches: _Optional[_Union[_common_pb2.Histogram, _Mapping]] = ...) -> None: ...
