"""A model whose rows are indexed in the same transaction that saves or deletes them."""

import functools

from django.db import connection, models, transaction
from django.db.models.signals import post_delete, post_migrate
from django.dispatch import receiver

from neardex import Index


@functools.cache
def index():
    # `connection` stands for the calling thread's connection, so one Index serves all threads.
    return Index(connection, id_type="int", partition_by="tenant")


@receiver(post_migrate)
def create_index(**_):
    """Make the tables now. If they were made inside a test, its rollback would remove them."""
    index.cache_clear()
    index()


class Ticket(models.Model):
    tenant = models.CharField(max_length=40)
    text = models.TextField()

    @transaction.atomic
    def save(self, **options):
        super().save(**options)
        index().add(self.pk, self.text, {"tenant": self.tenant}, replace=True)

    def duplicates(self):
        return Ticket.objects.filter(pk__in=[match.id for match in index().similar_to(self.pk)])


@receiver(post_delete, sender=Ticket)
def remove_from_index(instance, **_):
    index().remove(instance.pk)
