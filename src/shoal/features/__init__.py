"""What is computed from the input before a classifier sees it: fitted steps, and how they learn.

None of this needs scikit-learn. Its classes, such as `HOG` and `PCA`, are in `estimators`.
"""
