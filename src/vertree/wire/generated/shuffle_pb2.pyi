from vertree.wire.generated import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Deal(_message.Message):
    __slots__ = ("columns",)
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, columns: _Optional[_Iterable[int]] = ...) -> None: ...

class Seeds(_message.Message):
    __slots__ = ("seeds", "first_own")
    SEEDS_FIELD_NUMBER: _ClassVar[int]
    FIRST_OWN_FIELD_NUMBER: _ClassVar[int]
    seeds: _containers.RepeatedScalarFieldContainer[bytes]
    first_own: int
    def __init__(self, seeds: _Optional[_Iterable[bytes]] = ..., first_own: _Optional[int] = ...) -> None: ...

class Lists(_message.Message):
    __slots__ = ("bins", "classes", "levels")
    BINS_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    bins: _containers.RepeatedCompositeFieldContainer[_common_pb2.Numbers]
    classes: _containers.RepeatedCompositeFieldContainer[_common_pb2.Numbers]
    levels: _common_pb2.Numbers
    def __init__(self, bins: _Optional[_Iterable[_Union[_common_pb2.Numbers, _Mapping]]] = ..., classes: _Optional[_Iterable[_Union[_common_pb2.Numbers, _Mapping]]] = ..., levels: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class Mix(_message.Message):
    __slots__ = ("planes", "pad_seed", "padded_codes")
    PLANES_FIELD_NUMBER: _ClassVar[int]
    PAD_SEED_FIELD_NUMBER: _ClassVar[int]
    PADDED_CODES_FIELD_NUMBER: _ClassVar[int]
    planes: int
    pad_seed: bytes
    padded_codes: bytes
    def __init__(self, planes: _Optional[int] = ..., pad_seed: _Optional[bytes] = ..., padded_codes: _Optional[bytes] = ...) -> None: ...

class Mixed(_message.Message):
    __slots__ = ("codes",)
    CODES_FIELD_NUMBER: _ClassVar[int]
    codes: bytes
    def __init__(self, codes: _Optional[bytes] = ...) -> None: ...
