"""Verifies a signed receipt with the in-toto project's libraries: RECEIPT PUBLIC_KEY."""

import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from google.protobuf.json_format import Parse, ParseDict
from in_toto_attestation.predicates.test_result.v0.test_result_pb2 import TestResult
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey


def main(receipt: Path, public_key: Path) -> None:
    envelope = Envelope.from_dict(json.loads(receipt.read_text()))
    # This library tries a key only on the signature that carries its id.
    key_id = next(iter(envelope.signatures))
    key = SSlibKey.from_crypto(load_ssh_public_key(public_key.read_bytes()), key_id)
    envelope.verify([key], threshold=1)

    Statement.copy_from_pb(Parse(envelope.payload, statement_pb2.Statement())).validate()
    predicate = json.loads(envelope.payload)["predicate"]
    del predicate["donegate"]
    result = ParseDict(predicate, TestResult())
    print(result.result, *result.passed_tests)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
