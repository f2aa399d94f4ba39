"""What can be set for the linear family."""

from pydantic import Field

from ..base import FamilySettings


class LinearSettings(FamilySettings):
    epochs: int | None = Field(
        None, ge=1, description="Passes over the rows. By default, fewer as rows grow."
    )
    learning_rate: float = Field(14, gt=0, le=100, description="The first step's size. It falls to zero.")
    margin: float = Field(14, ge=1, le=30, description="By how much the right class must lead in training.")
    dropout: float = Field(0.15, ge=0, le=0.9, description="The share of a row's features hidden at a step.")
    fan_out: int = Field(96, ge=1, le=2000, description="The most nodes that one feature may vote for.")

    def epochs_for(self, rows: int) -> int:
        return self.epochs or min(max(round(250_000 / rows), 2), 4)
