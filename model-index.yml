# Made by tools/model_index.py from docs/results.md. No figure here is Ego4D's, and no weights are published.
Collections:
- Name: handtraj
  Paper: Hand Trajectory Fusion for Egocentric Natural Language Query Grounding
Models:
- Name: small_groundnlq
  In Collection: handtraj
  Config: configs/small/groundnlq.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 40.3
      R1@0.5: 35.4
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 42.5
      R1@0.5: 29.2
  - Task: Temporal Grounding
    Dataset: CaptainCook4D
    Metrics:
      R1@0.3: 51.4
      R1@0.5: 39.6
- Name: small_handtraj
  In Collection: handtraj
  Config: configs/small/handtraj.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 48.6
      R1@0.5: 46.5
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 42.8
      R1@0.5: 32.5
- Name: small_handtraj_shuffled
  In Collection: handtraj
  Config: configs/small/handtraj_shuffled.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 26.4
      R1@0.5: 19.4
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 40.3
      R1@0.5: 29.2
- Name: small_match
  In Collection: handtraj
  Config: configs/small/match.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 47.9
      R1@0.5: 41.7
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 60.6
      R1@0.5: 48.6
  - Task: Temporal Grounding
    Dataset: CaptainCook4D
    Metrics:
      R1@0.3: 64.4
      R1@0.5: 53.4
- Name: small_handtraj_match
  In Collection: handtraj
  Config: configs/small/handtraj_match.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 70.8
      R1@0.5: 65.3
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 58.3
      R1@0.5: 45.8
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 90.3
      R1@0.5: 83.3
- Name: small_handtraj_match_shuffled
  In Collection: handtraj
  Config: configs/small/handtraj_match_shuffled.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 34.0
      R1@0.5: 31.9
- Name: small_handtraj_match_presence
  In Collection: handtraj
  Config: configs/small/handtraj_match_presence.py
  Results:
  - Task: Temporal Grounding
    Dataset: Hand washing
    Metrics:
      R1@0.3: 40.3
      R1@0.5: 38.2
