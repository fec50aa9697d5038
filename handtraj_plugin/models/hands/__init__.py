"""The paper's two trainable modules, and where its other three are.

=============================  =======  ===============================================================
Figure 2                       Eq.      Here
=============================  =======  ===============================================================
Video Encoder, ``E_v``                  frozen features, then ``GroundNLQBackbone.stem``
Text Encoder, ``E_t``                   frozen features, then ``GroundNLQBackbone.encode_text``
Trajectory Encoder, ``E_h``    1, 2, 3  ``trajectory_encoder.py``
Trajectory Fusion, ``E_o``     4, 5, 6  ``trajectory_fusion.py``
Temporal Segment Prediction             ``GroundNLQBackbone.pyramid``, then ``groundnlq/head.py``
=============================  =======  ===============================================================

``groundnlq/model.py`` joins the five. The transform ``HandLandmark`` gives the encoder its skeletons.
"""
