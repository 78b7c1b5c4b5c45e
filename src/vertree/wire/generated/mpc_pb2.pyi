from vertree.wire.generated import common_pb2 as _common_pb2
from vertree.wire.generated import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Matched(_message.Message):
    __slots__ = ("matched", "rows", "seed")
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    matched: int
    rows: int
    seed: bytes
    def __init__(self, matched: _Optional[int] = ..., rows: _Optional[int] = ..., seed: _Optional[bytes] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ("classes", "weighs_rows", "weighs_classes", "holds_out", "use", "has_light_rows", "positive", "is_count", "population", "has_small_weights")
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    WEIGHS_ROWS_FIELD_NUMBER: _ClassVar[int]
    WEIGHS_CLASSES_FIELD_NUMBER: _ClassVar[int]
    HOLDS_OUT_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    HAS_LIGHT_ROWS_FIELD_NUMBER: _ClassVar[int]
    POSITIVE_FIELD_NUMBER: _ClassVar[int]
    IS_COUNT_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    HAS_SMALL_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    classes: int
    weighs_rows: bool
    weighs_classes: bool
    holds_out: bool
    use: _job_pb2.LabelUse
    has_light_rows: bool
    positive: int
    is_count: bool
    population: int
    has_small_weights: bool
    def __init__(self, classes: _Optional[int] = ..., weighs_rows: _Optional[bool] = ..., weighs_classes: _Optional[bool] = ..., holds_out: _Optional[bool] = ..., use: _Optional[_Union[_job_pb2.LabelUse, _Mapping]] = ..., has_light_rows: _Optional[bool] = ..., positive: _Optional[int] = ..., is_count: _Optional[bool] = ..., population: _Optional[int] = ..., has_small_weights: _Optional[bool] = ...) -> None: ...

class Columns(_message.Message):
    __slots__ = ("shapes", "min_rows", "min_class_rows", "reasons")
    SHAPES_FIELD_NUMBER: _ClassVar[int]
    MIN_ROWS_FIELD_NUMBER: _ClassVar[int]
    MIN_CLASS_ROWS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    shapes: _containers.RepeatedCompositeFieldContainer[_job_pb2.ColumnShape]
    min_rows: int
    min_class_rows: int
    reasons: int
    def __init__(self, shapes: _Optional[_Iterable[_Union[_job_pb2.ColumnShape, _Mapping]]] = ..., min_rows: _Optional[int] = ..., min_class_rows: _Optional[int] = ..., reasons: _Optional[int] = ...) -> None: ...

class Grouping(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, names: _Optional[_Iterable[int]] = ...) -> None: ...

class Seating(_message.Message):
    __slots__ = ("owners",)
    OWNERS_FIELD_NUMBER: _ClassVar[int]
    owners: _containers.RepeatedCompositeFieldContainer[Columns]
    def __init__(self, owners: _Optional[_Iterable[_Union[Columns, _Mapping]]] = ...) -> None: ...

class Positions(_message.Message):
    __slots__ = ("positions",)
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    positions: _common_pb2.Numbers
    def __init__(self, positions: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class PaddedColumn(_message.Message):
    __slots__ = ("bins",)
    BINS_FIELD_NUMBER: _ClassVar[int]
    bins: bytes
    def __init__(self, bins: _Optional[bytes] = ...) -> None: ...

class Uniform(_message.Message):
    __slots__ = ("data",)
    DATA_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    def __init__(self, data: _Optional[bytes] = ...) -> None: ...

class Disclosed(_message.Message):
    __slots__ = ("name", "data")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    name: str
    data: bytes
    def __init__(self, name: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class Allowance(_message.Message):
    __slots__ = ("rows", "probabilities", "explanations")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    EXPLANATIONS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    probabilities: bool
    explanations: bool
    def __init__(self, rows: _Optional[int] = ..., probabilities: _Optional[bool] = ..., explanations: _Optional[bool] = ...) -> None: ...

class Poll(_message.Message):
    __slots__ = ("most_rows", "too_few_match")
    MOST_ROWS_FIELD_NUMBER: _ClassVar[int]
    TOO_FEW_MATCH_FIELD_NUMBER: _ClassVar[int]
    most_rows: int
    too_few_match: bool
    def __init__(self, most_rows: _Optional[int] = ..., too_few_match: _Optional[bool] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("tokens", "probabilities", "explain")
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    tokens: bytes
    probabilities: bool
    explain: bool
    def __init__(self, tokens: _Optional[bytes] = ..., probabilities: _Optional[bool] = ..., explain: _Optional[bool] = ...) -> None: ...

class RowsAsked(_message.Message):
    __slots__ = ("rows", "probabilities", "explain", "positions", "withheld")
    ROWS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    WITHHELD_FIELD_NUMBER: _ClassVar[int]
    rows: int
    probabilities: bool
    explain: bool
    positions: _containers.RepeatedCompositeFieldContainer[Positions]
    withheld: _job_pb2.Withheld
    def __init__(self, rows: _Optional[int] = ..., probabilities: _Optional[bool] = ..., explain: _Optional[bool] = ..., positions: _Optional[_Iterable[_Union[Positions, _Mapping]]] = ..., withheld: _Optional[_Union[_job_pb2.Withheld, _Mapping]] = ...) -> None: ...

class Served(_message.Message):
    __slots__ = ("rows",)
    ROWS_FIELD_NUMBER: _ClassVar[int]
    rows: int
    def __init__(self, rows: _Optional[int] = ...) -> None: ...

class Freshness(_message.Message):
    __slots__ = ("is_stale", "has_new_config")
    IS_STALE_FIELD_NUMBER: _ClassVar[int]
    HAS_NEW_CONFIG_FIELD_NUMBER: _ClassVar[int]
    is_stale: bool
    has_new_config: bool
    def __init__(self, is_stale: _Optional[bool] = ..., has_new_config: _Optional[bool] = ...) -> None: ...
