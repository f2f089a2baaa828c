"""Operations sent to devices."""
