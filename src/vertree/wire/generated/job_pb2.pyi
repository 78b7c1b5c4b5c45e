from vertree.wire.generated import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Failure(_message.Message):
    __slots__ = ("bad_input", "text")
    BAD_INPUT_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    bad_input: bool
    text: str
    def __init__(self, bad_input: _Optional[bool] = ..., text: _Optional[str] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("terms",)
    TERMS_FIELD_NUMBER: _ClassVar[int]
    terms: str
    def __init__(self, terms: _Optional[str] = ...) -> None: ...

class Offer(_message.Message):
    __slots__ = ("public_key", "has_label", "signature")
    PUBLIC_KEY_FIELD_NUMBER: _ClassVar[int]
    HAS_LABEL_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    public_key: bytes
    has_label: bool
    signature: bytes
    def __init__(self, public_key: _Optional[bytes] = ..., has_label: _Optional[bool] = ..., signature: _Optional[bytes] = ...) -> None: ...

class Agree(_message.Message):
    __slots__ = ("offers",)
    OFFERS_FIELD_NUMBER: _ClassVar[int]
    offers: _containers.RepeatedCompositeFieldContainer[Offer]
    def __init__(self, offers: _Optional[_Iterable[_Union[Offer, _Mapping]]] = ...) -> None: ...

class GroupKey(_message.Message):
    __slots__ = ("key",)
    KEY_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    def __init__(self, key: _Optional[bytes] = ...) -> None: ...

class Tokens(_message.Message):
    __slots__ = ("tokens", "pseudonyms", "answers_per_person", "id_kinds", "key_names", "shows_matches", "fingerprint")
    TOKENS_FIELD_NUMBER: _ClassVar[int]
    PSEUDONYMS_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_PER_PERSON_FIELD_NUMBER: _ClassVar[int]
    ID_KINDS_FIELD_NUMBER: _ClassVar[int]
    KEY_NAMES_FIELD_NUMBER: _ClassVar[int]
    SHOWS_MATCHES_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    tokens: bytes
    pseudonyms: bytes
    answers_per_person: int
    id_kinds: _containers.RepeatedScalarFieldContainer[str]
    key_names: _containers.RepeatedScalarFieldContainer[bytes]
    shows_matches: bool
    fingerprint: bytes
    def __init__(self, tokens: _Optional[bytes] = ..., pseudonyms: _Optional[bytes] = ..., answers_per_person: _Optional[int] = ..., id_kinds: _Optional[_Iterable[str]] = ..., key_names: _Optional[_Iterable[bytes]] = ..., shows_matches: _Optional[bool] = ..., fingerprint: _Optional[bytes] = ...) -> None: ...

class KeyOrder(_message.Message):
    __slots__ = ("places",)
    PLACES_FIELD_NUMBER: _ClassVar[int]
    places: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, places: _Optional[_Iterable[int]] = ...) -> None: ...

class Overlap(_message.Message):
    __slots__ = ("matched", "offered")
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    OFFERED_FIELD_NUMBER: _ClassVar[int]
    matched: int
    offered: int
    def __init__(self, matched: _Optional[int] = ..., offered: _Optional[int] = ...) -> None: ...

class Found(_message.Message):
    __slots__ = ("finding",)
    FINDING_FIELD_NUMBER: _ClassVar[int]
    finding: bytes
    def __init__(self, finding: _Optional[bytes] = ...) -> None: ...

class Withheld(_message.Message):
    __slots__ = ("spent", "too_few_match", "matched")
    SPENT_FIELD_NUMBER: _ClassVar[int]
    TOO_FEW_MATCH_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    spent: _common_pb2.Numbers
    too_few_match: bool
    matched: _common_pb2.Numbers
    def __init__(self, spent: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., too_few_match: _Optional[bool] = ..., matched: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class Align(_message.Message):
    __slots__ = ("common", "present")
    COMMON_FIELD_NUMBER: _ClassVar[int]
    PRESENT_FIELD_NUMBER: _ClassVar[int]
    common: _common_pb2.Numbers
    present: _common_pb2.Numbers
    def __init__(self, common: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., present: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class Prepare(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class LabelUse(_message.Message):
    __slots__ = ("weight", "class_weight", "hold_out", "group", "exposure")
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    CLASS_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    HOLD_OUT_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    EXPOSURE_FIELD_NUMBER: _ClassVar[int]
    weight: bool
    class_weight: bool
    hold_out: bool
    group: bool
    exposure: bool
    def __init__(self, weight: _Optional[bool] = ..., class_weight: _Optional[bool] = ..., hold_out: _Optional[bool] = ..., group: _Optional[bool] = ..., exposure: _Optional[bool] = ...) -> None: ...

class Division(_message.Message):
    __slots__ = ("uses", "outputs", "use", "classes")
    USES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    uses: _common_pb2.Numbers
    outputs: int
    use: LabelUse
    classes: int
    def __init__(self, uses: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., outputs: _Optional[int] = ..., use: _Optional[_Union[LabelUse, _Mapping]] = ..., classes: _Optional[int] = ...) -> None: ...

class ColumnShape(_message.Message):
    __slots__ = ("bins", "ordered", "near", "is_complete", "is_fine", "direction")
    BINS_FIELD_NUMBER: _ClassVar[int]
    ORDERED_FIELD_NUMBER: _ClassVar[int]
    NEAR_FIELD_NUMBER: _ClassVar[int]
    IS_COMPLETE_FIELD_NUMBER: _ClassVar[int]
    IS_FINE_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    bins: int
    ordered: bool
    near: _containers.RepeatedScalarFieldContainer[int]
    is_complete: bool
    is_fine: bool
    direction: int
    def __init__(self, bins: _Optional[int] = ..., ordered: _Optional[bool] = ..., near: _Optional[_Iterable[int]] = ..., is_complete: _Optional[bool] = ..., is_fine: _Optional[bool] = ..., direction: _Optional[int] = ...) -> None: ...

class Prepared(_message.Message):
    __slots__ = ("columns", "target", "training_rows", "held_out_rows", "used_rows", "holds_out", "span")
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TRAINING_ROWS_FIELD_NUMBER: _ClassVar[int]
    HELD_OUT_ROWS_FIELD_NUMBER: _ClassVar[int]
    USED_ROWS_FIELD_NUMBER: _ClassVar[int]
    HOLDS_OUT_FIELD_NUMBER: _ClassVar[int]
    SPAN_FIELD_NUMBER: _ClassVar[int]
    columns: _containers.RepeatedCompositeFieldContainer[ColumnShape]
    target: _common_pb2.Target
    training_rows: int
    held_out_rows: int
    used_rows: int
    holds_out: bool
    span: float
    def __init__(self, columns: _Optional[_Iterable[_Union[ColumnShape, _Mapping]]] = ..., target: _Optional[_Union[_common_pb2.Target, _Mapping]] = ..., training_rows: _Optional[int] = ..., held_out_rows: _Optional[int] = ..., used_rows: _Optional[int] = ..., holds_out: _Optional[bool] = ..., span: _Optional[float] = ...) -> None: ...

class NextTree(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Root(_message.Message):
    __slots__ = ("totals", "gradients")
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    GRADIENTS_FIELD_NUMBER: _ClassVar[int]
    totals: _containers.RepeatedScalarFieldContainer[int]
    gradients: _common_pb2.Gradients
    def __init__(self, totals: _Optional[_Iterable[int]] = ..., gradients: _Optional[_Union[_common_pb2.Gradients, _Mapping]] = ...) -> None: ...

class Grow(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Publish(_message.Message):
    __slots__ = ("shape", "routes", "outcomes")
    class RoutesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: _common_pb2.Route
        def __init__(self, key: _Optional[int] = ..., value: _Optional[_Union[_common_pb2.Route, _Mapping]] = ...) -> None: ...
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    ROUTES_FIELD_NUMBER: _ClassVar[int]
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    routes: _containers.MessageMap[int, _common_pb2.Route]
    outcomes: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., routes: _Optional[_Mapping[int, _common_pb2.Route]] = ..., outcomes: _Optional[_Iterable[float]] = ...) -> None: ...

class Improved(_message.Message):
    __slots__ = ("improved",)
    IMPROVED_FIELD_NUMBER: _ClassVar[int]
    improved: bool
    def __init__(self, improved: _Optional[bool] = ...) -> None: ...

class Measure(_message.Message):
    __slots__ = ("held_out", "for_pruning")
    HELD_OUT_FIELD_NUMBER: _ClassVar[int]
    FOR_PRUNING_FIELD_NUMBER: _ClassVar[int]
    held_out: bool
    for_pruning: bool
    def __init__(self, held_out: _Optional[bool] = ..., for_pruning: _Optional[bool] = ...) -> None: ...

class Tally(_message.Message):
    __slots__ = ("table", "errors", "strata", "leaf_sums", "savings", "weights", "strata_weights", "use")
    TABLE_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    STRATA_FIELD_NUMBER: _ClassVar[int]
    LEAF_SUMS_FIELD_NUMBER: _ClassVar[int]
    SAVINGS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    STRATA_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    table: _common_pb2.Numbers
    errors: _containers.RepeatedScalarFieldContainer[float]
    strata: _containers.RepeatedScalarFieldContainer[float]
    leaf_sums: _common_pb2.Numbers
    savings: _containers.RepeatedScalarFieldContainer[float]
    weights: _common_pb2.Numbers
    strata_weights: _containers.RepeatedScalarFieldContainer[float]
    use: LabelUse
    def __init__(self, table: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., errors: _Optional[_Iterable[float]] = ..., strata: _Optional[_Iterable[float]] = ..., leaf_sums: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., savings: _Optional[_Iterable[float]] = ..., weights: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., strata_weights: _Optional[_Iterable[float]] = ..., use: _Optional[_Union[LabelUse, _Mapping]] = ...) -> None: ...

class Tabulate(_message.Message):
    __slots__ = ("nodes", "first", "tests")
    NODES_FIELD_NUMBER: _ClassVar[int]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    TESTS_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[int]
    first: int
    tests: int
    def __init__(self, nodes: _Optional[_Iterable[int]] = ..., first: _Optional[int] = ..., tests: _Optional[int] = ...) -> None: ...

class TableShares(_message.Message):
    __slots__ = ("shares", "classes", "levels", "spread", "subsamples", "weights")
    SHARES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    SUBSAMPLES_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    shares: bytes
    classes: _common_pb2.Numbers
    levels: _common_pb2.Numbers
    spread: float
    subsamples: _common_pb2.Numbers
    weights: _common_pb2.Numbers
    def __init__(self, shares: _Optional[bytes] = ..., classes: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., levels: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., spread: _Optional[float] = ..., subsamples: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ..., weights: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class PadQuery(_message.Message):
    __slots__ = ("seed", "planes")
    SEED_FIELD_NUMBER: _ClassVar[int]
    PLANES_FIELD_NUMBER: _ClassVar[int]
    seed: bytes
    planes: bytes
    def __init__(self, seed: _Optional[bytes] = ..., planes: _Optional[bytes] = ...) -> None: ...

class PadShares(_message.Message):
    __slots__ = ("shares",)
    SHARES_FIELD_NUMBER: _ClassVar[int]
    shares: bytes
    def __init__(self, shares: _Optional[bytes] = ...) -> None: ...

class Predict(_message.Message):
    __slots__ = ("digits",)
    DIGITS_FIELD_NUMBER: _ClassVar[int]
    digits: int
    def __init__(self, digits: _Optional[int] = ...) -> None: ...

class AnswerShares(_message.Message):
    __slots__ = ("shares",)
    SHARES_FIELD_NUMBER: _ClassVar[int]
    shares: bytes
    def __init__(self, shares: _Optional[bytes] = ...) -> None: ...

class Deliver(_message.Message):
    __slots__ = ("padded_answers",)
    PADDED_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    padded_answers: _common_pb2.Numbers
    def __init__(self, padded_answers: _Optional[_Union[_common_pb2.Numbers, _Mapping]] = ...) -> None: ...

class TrainAlone(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Scorecards(_message.Message):
    __slots__ = ("scorecards",)
    SCORECARDS_FIELD_NUMBER: _ClassVar[int]
    scorecards: bytes
    def __init__(self, scorecards: _Optional[bytes] = ...) -> None: ...

class Stage(_message.Message):
    __slots__ = ("trees", "conclusions", "rests_on_one_column")
    TREES_FIELD_NUMBER: _ClassVar[int]
    CONCLUSIONS_FIELD_NUMBER: _ClassVar[int]
    RESTS_ON_ONE_COLUMN_FIELD_NUMBER: _ClassVar[int]
    trees: int
    conclusions: bytes
    rests_on_one_column: bool
    def __init__(self, trees: _Optional[int] = ..., conclusions: _Optional[bytes] = ..., rests_on_one_column: _Optional[bool] = ...) -> None: ...

class Released(_message.Message):
    __slots__ = ("copy", "conclusions")
    COPY_FIELD_NUMBER: _ClassVar[int]
    CONCLUSIONS_FIELD_NUMBER: _ClassVar[int]
    copy: bytes
    conclusions: bytes
    def __init__(self, copy: _Optional[bytes] = ..., conclusions: _Optional[bytes] = ...) -> None: ...

class LabelClaim(_message.Message):
    __slots__ = ("has_label", "classes", "use", "rows")
    HAS_LABEL_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    USE_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    has_label: bool
    classes: int
    use: LabelUse
    rows: int
    def __init__(self, has_label: _Optional[bool] = ..., classes: _Optional[int] = ..., use: _Optional[_Union[LabelUse, _Mapping]] = ..., rows: _Optional[int] = ...) -> None: ...

class Review(_message.Message):
    __slots__ = ("label_owner", "claim")
    LABEL_OWNER_FIELD_NUMBER: _ClassVar[int]
    CLAIM_FIELD_NUMBER: _ClassVar[int]
    label_owner: str
    claim: LabelClaim
    def __init__(self, label_owner: _Optional[str] = ..., claim: _Optional[_Union[LabelClaim, _Mapping]] = ...) -> None: ...

class Objections(_message.Message):
    __slots__ = ("objections",)
    class Objection(_message.Message):
        __slots__ = ("reason", "line")
        REASON_FIELD_NUMBER: _ClassVar[int]
        LINE_FIELD_NUMBER: _ClassVar[int]
        reason: str
        line: str
        def __init__(self, reason: _Optional[str] = ..., line: _Optional[str] = ...) -> None: ...
    OBJECTIONS_FIELD_NUMBER: _ClassVar[int]
    objections: _containers.RepeatedCompositeFieldContainer[Objections.Objection]
    def __init__(self, objections: _Optional[_Iterable[_Union[Objections.Objection, _Mapping]]] = ...) -> None: ...

class Finish(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
