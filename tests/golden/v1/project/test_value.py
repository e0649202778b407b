def test_value(): pass
