"""Small changes to bytes, to JSON and to protobuf messages."""

import copy
import math

import numpy as np

INTEGERS = [-65, -3, -2, -1, 0, 0, 1, 1, 2, 3, 4, 5, 7, 8, 16, 17, 65, 1000]
EXTREMES = [10**6, 2**31 - 1, 2**31, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 2.0, 1e-30, 1e30, math.inf, -math.inf, math.nan]
ESCAPE = '\x1b]0;x\x07\x9b2J\u202e"; }\n$\\bad$ ../%s'
TEXTS = ["", "x", "max", "tofile", "__class__", ":1", "^x", ESCAPE]
DTYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]
DTYPES += ["bfloat16", "int4", "float8_e5m2", "object"]


def integer(random, old):
    near = [old + 1, old - 1, -old, 2 * old]
    return random.choice(random.choices([near, INTEGERS, EXTREMES], [3, 4, 2])[0])


def change_bytes(random, data):
    start = random.randrange(len(data) + 1)
    end = min(start + random.choice([1, 1, 1, 2, 4, 8, 64, len(data)]), len(data))
    count = min(end - start, 64)
    new = [b"", random.randbytes(count), b"\xff" * count, b"\0" * count, data[start:end] * 2]
    return data[:start] + random.choice(new) + data[end:]


def _change_length(random, items):
    """Of a list, or of a repeated field."""
    position = random.randrange(len(items))
    match random.randrange(4):
        case 0:
            del items[position]
        case 1:
            del items[position:]
        case 2:
            items.append(copy.deepcopy(items[position]))
        case 3:
            items.reverse()


def places(value):
    """Each container within a JSON value, with each of its keys."""
    found, pending = [], [value]
    while pending:
        if isinstance(holder := pending.pop(), dict | list):
            keys = list(holder) if isinstance(holder, dict) else range(len(holder))
            found += [(holder, key) for key in keys]
            pending += [holder[key] for key in keys]
    return found


def change_json(random, part):
    """Mostly to a value of the same kind, which gets furthest."""
    if not (everywhere := places(part)):
        return
    holder, key = random.choice(everywhere)
    old = holder[key]
    if (chance := random.random()) < 0.05:
        del holder[key]
    elif chance < 0.1:
        other, other_key = random.choice(everywhere)
        holder[key] = copy.deepcopy(other[other_key])
    elif chance < 0.25 or old is None or isinstance(old, dict):
        odd = [None, True, [], {}, [[old]], {"body": 0}, {"size": [[1, 0]]}, {"dtype": "object"}]
        holder[key] = random.choice([*odd, 1, *map(random.choice, (EXTREMES, FLOATS, TEXTS))])
    elif isinstance(old, bool):
        holder[key] = not old
    elif isinstance(old, int):
        holder[key] = integer(random, old)
    elif isinstance(old, float):
        holder[key] = random.choice(FLOATS)
    elif isinstance(old, str):
        holder[key] = random.choice(DTYPES if old in DTYPES else TEXTS)
    elif old:
        _change_length(random, old)


def messages_in(message):
    found = [message]
    for outer in found:
        for field, value in outer.ListFields():
            if field.message_type:
                is_map = field.message_type.GetOptions().map_entry
                items = [value[key] for key in sorted(value)] if is_map else value
                items = items if field.is_repeated else [value]
                found += [item for item in items if hasattr(item, "ListFields")]
    return found


def _change_elements(random, data):
    """The bytes of a tensor, of which the small integers are axes, sizes and paddings."""
    dtype = np.dtype(
        random.choice(["int64", "int64", "int32"] if len(data) % 8 == 0 else ["int32"])
    )
    if not data or len(data) % dtype.itemsize:
        return change_bytes(random, data)
    elements = np.frombuffer(data, dtype).copy()
    position = random.randrange(len(elements))
    elements[position] = np.uint64(integer(random, int(elements[position])) % 2**64).astype(dtype)
    return elements.tobytes()


def _new_value(random, field, old, words):
    if isinstance(old, bool):
        return not old
    if isinstance(old, int):
        is_code = field.enum_type or field.name in ("data_type", "elem_type", "version")
        return random.randrange(26) if is_code else integer(random, old)
    if isinstance(old, float):
        return random.choice(FLOATS)
    if field.name in ("raw_data", "tensor_content"):
        return _change_elements(random, old)
    word = random.choice(random.choice([TEXTS, *[words.get(field.name, TEXTS)] * 4]))
    return word.encode() if field.type == field.TYPE_BYTES and isinstance(word, str) else word


def words_in(messages):
    """The texts that each field holds somewhere. Names of tensors are all in one group."""
    words = {}
    for message in messages:
        for field, value in message.ListFields():
            if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
                words.setdefault(field.name, []).extend(value if field.is_repeated else [value])
    words["input"] = [*words.get("input", TEXTS), *words.get("output", words.get("name", ()))]
    return words


def change_proto(random, root, donor):
    """`donor` is another model, which lends its op types and attributes."""
    messages, others = messages_in(root), messages_in(donor)
    words = words_in(others) | words_in(messages)
    words |= {k: v for k, v in words_in(others).items() if k in ("op", "op_type")}
    # Attributes, and the tensors and shapes that lie in them, are where most meaning is.
    weights = [
        4 if "Attr" in type(m).__name__ or "Tensor" in type(m).__name__ else 1 for m in messages
    ]
    (message,) = random.choices(messages, weights)
    given = [field for field, _ in message.ListFields()]
    field = random.choice(given if given and random.random() < 0.9 else message.DESCRIPTOR.fields)
    old, chance = getattr(message, field.name), random.random()
    alike = [other for other in others if other.DESCRIPTOR is message.DESCRIPTOR]
    try:
        if chance < 0.05:
            message.ClearField(field.name)
        elif chance < 0.1 and alike:
            message.MergeFrom(random.choice(alike))
        elif hasattr(old, "keys"):
            if old:
                del old[random.choice(sorted(old))]
        elif not field.is_repeated:
            if not field.message_type:
                setattr(message, field.name, _new_value(random, field, old, words))
        elif old and (field.message_type or chance < 0.4):
            _change_length(random, old)
        elif old:
            position = random.randrange(len(old))
            old[position] = _new_value(random, field, old[position], words)
    except (TypeError, ValueError):
        pass  # The field cannot hold that value.
