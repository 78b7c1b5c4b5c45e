from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Numbers(_message.Message):
    __slots__ = ("count", "planes", "data", "zigzag")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    PLANES_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    ZIGZAG_FIELD_NUMBER: _ClassVar[int]
    count: int
    planes: int
    data: bytes
    zigzag: bool
    def __init__(self, count: _Optional[int] = ..., planes: _Optional[int] = ..., data: _Optional[bytes] = ..., zigzag: _Optional[bool] = ...) -> None: ...

class Sealed(_message.Message):
    __slots__ = ("subject", "box")
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    BOX_FIELD_NUMBER: _ClassVar[int]
    subject: str
    box: bytes
    def __init__(self, subject: _Optional[str] = ..., box: _Optional[bytes] = ...) -> None: ...

class Parcels(_message.Message):
    __slots__ = ("sealed",)
    class SealedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Sealed
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Sealed, _Mapping]] = ...) -> None: ...
    SEALED_FIELD_NUMBER: _ClassVar[int]
    sealed: _containers.MessageMap[int, Sealed]
    def __init__(self, sealed: _Optional[_Mapping[int, Sealed]] = ...) -> None: ...

class Done(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Target(_message.Message):
    __slots__ = ("weights", "row_weight", "weighs_classes")
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    ROW_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    WEIGHS_CLASSES_FIELD_NUMBER: _ClassVar[int]
    weights: _containers.RepeatedScalarFieldContainer[float]
    row_weight: float
    weighs_classes: bool
    def __init__(self, weights: _Optional[_Iterable[float]] = ..., row_weight: _Optional[float] = ..., weighs_classes: _Optional[bool] = ...) -> None: ...

class Gradients(_message.Message):
    __slots__ = ("l2", "counted")
    L2_FIELD_NUMBER: _ClassVar[int]
    COUNTED_FIELD_NUMBER: _ClassVar[int]
    l2: int
    counted: bool
    def __init__(self, l2: _Optional[int] = ..., counted: _Optional[bool] = ...) -> None: ...

class Route(_message.Message):
    __slots__ = ("column", "starts", "branches")
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIELD_NUMBER: _ClassVar[int]
    BRANCHES_FIELD_NUMBER: _ClassVar[int]
    column: int
    starts: _containers.RepeatedScalarFieldContainer[int]
    branches: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, column: _Optional[int] = ..., starts: _Optional[_Iterable[int]] = ..., branches: _Optional[_Iterable[int]] = ...) -> None: ...

class Histogram(_message.Message):
    __slots__ = ("node", "bin", "sums")
    NODE_FIELD_NUMBER: _ClassVar[int]
    BIN_FIELD_NUMBER: _ClassVar[int]
    SUMS_FIELD_NUMBER: _ClassVar[int]
    node: Numbers
    bin: Numbers
    sums: Numbers
    def __init__(self, node: _Optional[_Union[Numbers, _Mapping]] = ..., bin: _Optional[_Union[Numbers, _Mapping]] = ..., sums: _Optional[_Union[Numbers, _Mapping]] = ...) -> None: ...

class Partition(_message.Message):
    __slots__ = ("routes",)
    class RoutesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: Route
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[Route, _Mapping]] = ...) -> None: ...
    ROUTES_FIELD_NUMBER: _ClassVar[int]
    routes: _containers.MessageMap[int, Route]
    def __init__(self, routes: _Optional[_Mapping[int, Route]] = ...) -> None: ...

class Codes(_message.Message):
    __slots__ = ("nodes", "codes")
    NODES_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[int]
    codes: Numbers
    def __init__(self, nodes: _Optional[_Iterable[int]] = ..., codes: _Optional[_Union[Numbers, _Mapping]] = ...) -> None: ...

class Descent(_message.Message):
    __slots__ = ("open_children", "codes")
    OPEN_CHILDREN_FIELD_NUMBER: _ClassVar[int]
    CODES_FIELD_NUMBER: _ClassVar[int]
    open_children: _containers.RepeatedScalarFieldContainer[int]
    codes: _containers.RepeatedCompositeFieldContainer[Sealed]
    def __init__(self, open_children: _Optional[_Iterable[int]] = ..., codes: _Optional[_Iterable[_Union[Sealed, _Mapping]]] = ...) -> None: ...
