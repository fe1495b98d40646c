"""Helpers for the interpretability workbook. Importing this package loads nothing heavy."""

from course_utils.checks import check

__all__ = ["check"]
