from vertree.wire.generated import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Key(_message.Message):
    __slots__ = ("modulus",)
    MODULUS_FIELD_NUMBER: _ClassVar[int]
    modulus: bytes
    def __init__(self, modulus: _Optional[bytes] = ...) -> None: ...

class Lanes(_message.Message):
    __slots__ = ("count", "value_bits")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    VALUE_BITS_FIELD_NUMBER: _ClassVar[int]
    count: int
    value_bits: int
    def __init__(self, count: _Optional[int] = ..., value_bits: _Optional[int] = ...) -> None: ...

class Ciphertexts(_message.Message):
    __slots__ = ("modulus", "lanes", "ciphertexts")
    MODULUS_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    CIPHERTEXTS_FIELD_NUMBER: _ClassVar[int]
    modulus: bytes
    lanes: Lanes
    ciphertexts: bytes
    def __init__(self, modulus: _Optional[bytes] = ..., lanes: _Optional[_Union[Lanes, _Mapping]] = ..., ciphertexts: _Optional[bytes] = ...) -> None: ...

class Count(_message.Message):
    __slots__ = ("groups",)
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, groups: _Optional[_Iterable[int]] = ...) -> None: ...

class Tables(_message.Message):
    __slots__ = ("columns",)
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[_common_pb2.Histogram]
    def __init__(self, columns: _Optional[_Iterable[_Union[_common_pb2.Histogram, _Mapping]]] = ...) -> None: ...

class Sums(_message.Message):
    __slots__ = ("cells", "bundles")
    CELLS_FIELD_NUMBER: _ClassVar[int]
    BUNDLES_FIELD_NUMBER: _ClassVar[int]
    cells: _containers.RepeatedCompositeFieldContainer[_common_pb2.Histogram]
    bundles: bytes
    def __init__(self, cells: _Optional[_Iterable[_Union[_common_pb2.Histogram, _Mapping]]] = ..., bundles: _Optional[bytes] = ...) -> None: ...
