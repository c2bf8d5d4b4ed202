"""pyarrow.flight against a server at $ADDRESS with the token `sesame` and one published run."""

import os
import unittest

import pyarrow as pa
from pyarrow import flight

OPTIONS = flight.FlightCallOptions(headers=[(b"authorization", b"Bearer sesame")])
STORES = pa.table({"store": [1, 2, 3], "factor": pa.array([1, 2, 3], pa.float32())})
PATH = flight.FlightDescriptor.for_path


class Greeting(flight.ClientAuthHandler):
    def authenticate(self, outgoing, incoming):
        outgoing.write(b"hello")
        incoming.read()

    def get_token(self):
        return b""


class PlainFlight(unittest.TestCase):
    def setUp(self):
        self.client = self.enterContext(flight.connect(f"grpc://{os.environ['ADDRESS']}"))

    def test_every_listed_flight_is_as_described(self):
        flights = list(self.client.list_flights(options=OPTIONS))
        self.assertEqual(
            " ".join(info.descriptor.path[0].decode() for info in flights),
            "history.items history.scalar history.store outputs.sales "
            "parameters.items parameters.scalar parameters.store runs",
        )
        for info in flights:
            table = self.client.do_get(info.endpoints[0].ticket, OPTIONS).read_all()
            self.assertEqual(table.schema, info.schema)
            self.assertEqual(self.client.get_schema(info.descriptor, OPTIONS).schema, info.schema)
            self.assertIn(info.total_records, (table.num_rows, -1))

    def test_a_name_is_a_path_or_a_ticket_in_any_letter_case(self):
        paths = [PATH("parameters.store"), PATH("Parameters", "Store")]
        tickets = [self.client.get_flight_info(path, OPTIONS).endpoints[0].ticket for path in paths]
        for ticket in [*tickets, flight.Ticket("parameters.store")]:
            self.assertEqual(self.client.do_get(ticket, OPTIONS).read_all().to_pydict(), STORES.to_pydict())

    def test_an_unknown_table_lists_the_known_ones(self):
        for name in ["parameters.stor", "state.scalar", "../../latest.json", "parameters.../state/scalar", "", b"\xff"]:
            with self.assertRaisesRegex(KeyError, "unknown table.*outputs.sales.*parameters.store"):
                self.client.do_get(flight.Ticket(name), OPTIONS).read_all()

    def put(self, options):
        writer, _ = self.client.do_put(PATH("parameters.store"), STORES.schema, options)
        with writer:
            writer.write_table(STORES)

    def test_nothing_can_be_put(self):
        with self.assertRaisesRegex(flight.FlightUnauthorizedError, "read-only"):
            self.put(OPTIONS)

    def test_a_handshake_succeeds(self):
        self.client.authenticate(Greeting(), OPTIONS)
        self.assertEqual(len(self.client.list_actions(OPTIONS)), 2)

    def test_every_call_needs_the_token(self):
        calls = [
            lambda options: list(self.client.list_flights(options=options)),
            lambda options: self.client.get_flight_info(PATH("runs"), options),
            lambda options: self.client.get_schema(PATH("runs"), options),
            lambda options: self.client.do_get(flight.Ticket("runs"), options).read_all(),
            lambda options: self.client.do_exchange(PATH("runs"), options)[1].read_all(),
            lambda options: list(self.client.do_action("CreatePreparedStatement", options)),
            lambda options: self.client.authenticate_basic_token("user", "barley", options),
            self.client.list_actions,
            self.put,
        ]
        for headers in [[], [(b"authorization", b"Bearer barley")]]:
            for call in calls:
                # pyarrow reports a refused get_schema as an OSError.
                with self.assertRaisesRegex((flight.FlightUnauthenticatedError, OSError), "missing token"):
                    call(flight.FlightCallOptions(headers=headers))


if __name__ == "__main__":
    unittest.main()
