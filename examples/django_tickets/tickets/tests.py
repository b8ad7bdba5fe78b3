"""Django rolls each test back, and the index with it, so there is nothing to clean up."""

import contextlib

from django.db import transaction
from django.test import TestCase

from tickets.models import Ticket, index

TEXT = "The export to CSV stops after ten thousand rows, and shows no error message at all"


class TicketTests(TestCase):
    def setUp(self):
        self.assertEqual(len(index()), 0)
        self.first = Ticket.objects.create(tenant="acme", text=TEXT)

    def test_duplicates_are_found_within_the_tenant(self):
        Ticket.objects.create(tenant="other", text=TEXT)
        second = Ticket.objects.create(tenant="acme", text=f"{TEXT}. Thanks!")
        self.assertCountEqual(second.duplicates(), [self.first])

    def test_a_rollback_takes_the_ticket_out_of_the_index(self):
        with contextlib.suppress(RuntimeError), transaction.atomic():
            Ticket.objects.create(tenant="acme", text=TEXT)
            self.assertEqual(len(index()), 2)
            raise RuntimeError
        self.assertEqual(list(index()), [self.first.pk])

    def test_deleting_a_ticket_takes_it_out_of_the_index(self):
        Ticket.objects.all().delete()
        self.assertEqual(len(index()), 0)
